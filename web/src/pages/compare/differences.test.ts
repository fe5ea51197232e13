import { expect, test } from "vitest";

import { aspectsOf, differs, packagesOf } from "./differences";

const installed = (requirements: string) =>
  packagesOf({
    packages: {
      file: null,
      requirements: "ignored",
      in_use: null,
      resolved: { platform: "linux", requirements },
      conda: "",
    },
    container: { image: null, arguments: "", setup_shell_script: "" },
  });

test("packages differ by version or by being there, not by spelling", () => {
  const aspects = aspectsOf([
    installed("Typing_Extensions==4.1\ntorch==2.9  # pinned\n-e ./lib"),
    installed("torch==2.13+cpu\r\ntyping-extensions==4.1 \\\n  --hash=sha256:0a"),
  ]);
  expect(aspects.filter(differs)).toEqual([
    { name: "-e ./lib", values: ["listed", undefined] },
    { name: "torch", values: ["2.9", "2.13+cpu"] },
  ]);
});
