import { SegmentedControl } from "@mantine/core";
import { useState, type ReactNode } from "react";

import { Snippet } from "@/ui/Copy";
import { Section } from "@/ui/Section";

/** One thing to do, in several languages. */
export function Snippets({
  title,
  about,
  texts,
}: {
  title: string;
  about?: ReactNode;
  texts: Record<string, string>;
}) {
  const languages = Object.keys(texts);
  const [language, setLanguage] = useState(languages[0]!);
  return (
    <Section
      title={title}
      about={about}
      actions={
        <SegmentedControl
          size="xs"
          aria-label="Language"
          data={languages}
          value={language}
          onChange={setLanguage}
        />
      }
    >
      <Snippet text={texts[language]!} what="the snippet" />
    </Section>
  );
}
