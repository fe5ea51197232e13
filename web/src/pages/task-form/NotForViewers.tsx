import { IconLock } from "@tabler/icons-react";

import { Empty } from "@/ui/Empty";
import { Section } from "@/ui/Section";

export function NotForViewers() {
  return (
    <Section>
      <Empty
        icon={IconLock}
        title="Viewers cannot make or change tasks"
        about="An admin of your team can make you a member."
      />
    </Section>
  );
}
