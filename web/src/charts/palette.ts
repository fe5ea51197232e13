import { useComputedColorScheme } from "@mantine/core";

// prettier-ignore
const PALETTES = {
  light: {
    series: ["#3b5bdb", "#e8590c", "#0c9a77", "#c2309b", "#1098c7", "#a67c00", "#7c4ddb", "#d92d43", "#5c940d", "#667085"],
    text: "#5a6478", grid: "#eceef3",
  },
  dark: {
    series: ["#7d97ff", "#ff9552", "#3ed2a7", "#f27fd0", "#4cc5ee", "#e8c34a", "#b190ff", "#ff7785", "#9bd14b", "#a5aec0"],
    text: "#9ca5b8", grid: "#242a37",
  },
};

/** A canvas cannot read the page's colour variables. */
export const usePalette = () => PALETTES[useComputedColorScheme("light", { getInitialValueInEffect: false })];

export const colorAt = ({ series }: { series: string[] }, index: number) => series[index % series.length]!;
