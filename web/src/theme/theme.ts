import { createTheme, type CSSVariablesResolver } from "@mantine/core";

const CLOSE = { "aria-label": "Close" };

// prettier-ignore
const colors = {
  brand: ["#eef2ff", "#e0e7ff", "#c5d0fd", "#a3b4fa", "#8da2fb", "#5b76ea", "#4560df", "#3451d1", "#2b43b0", "#26388a"],
  gray: ["#f7f8fa", "#eff1f5", "#e4e7ed", "#d9dde5", "#c6ccd7", "#98a1b2", "#5a6478", "#475064", "#333b4d", "#1b2130"],
  dark: ["#dfe3ec", "#bcc3d1", "#9ca5b8", "#6f798e", "#343b4c", "#2a303f", "#202532", "#171b25", "#10131b", "#0b0d13"],
} as const;

export const theme = createTheme({
  colors,
  primaryColor: "brand",
  primaryShade: { light: 7, dark: 6 },
  black: colors.gray[9],
  fontFamily: "'Inter Variable', system-ui, sans-serif",
  fontFamilyMonospace: "'JetBrains Mono Variable', ui-monospace, monospace",
  fontSizes: { xs: "0.75rem", sm: "0.84375rem", md: "0.875rem", lg: "1rem", xl: "1.25rem" },
  headings: {
    fontWeight: "620",
    sizes: { h1: { fontSize: "1.375rem" }, h2: { fontSize: "0.9375rem" }, h3: { fontSize: "0.875rem" } },
  },
  defaultRadius: "md",
  radius: { md: "0.4375rem", lg: "0.625rem" },
  cursorType: "pointer",
  respectReducedMotion: true,
  components: {
    Anchor: { defaultProps: { inherit: true } },
    Badge: { defaultProps: { variant: "light", radius: "sm", tt: "none", fw: 550 } },
    Button: { defaultProps: { fw: 550 } },
    Drawer: { defaultProps: { position: "right", closeButtonProps: CLOSE } },
    Menu: { defaultProps: { shadow: "md", position: "bottom-end", withInitialFocusPlaceholder: false } },
    Modal: {
      defaultProps: { radius: "lg", closeButtonProps: CLOSE },
      styles: { title: { fontWeight: 620 } },
    },
    Notification: { defaultProps: { closeButtonProps: CLOSE } },
    Tooltip: {
      defaultProps: { openDelay: 250, multiline: true, maw: 420, events: { hover: true, focus: true } },
    },
  },
});

/** Mantine's own shades for these fall short of WCAG's contrast. */
export const variables: CSSVariablesResolver = () => {
  const both = {
    "--mantine-color-error": "var(--bad)",
    "--mantine-color-placeholder": "var(--mantine-color-dimmed)",
    "--mantine-color-red-filled": "#c22a2a",
    "--mantine-color-red-filled-hover": "#a82222",
    "--mantine-color-red-text": "var(--bad)",
    "--mantine-color-red-light-color": "var(--bad)",
    "--mantine-color-green-text": "var(--good)",
    "--mantine-color-green-light-color": "var(--good)",
    "--mantine-color-yellow-text": "var(--wait)",
    "--mantine-color-yellow-light-color": "var(--wait)",
  };
  return { variables: {}, light: both, dark: both };
};
