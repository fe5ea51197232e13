declare module "plotly.js-dist-min" {
  const Plotly: {
    newPlot(holder: HTMLElement, figure: object): Promise<unknown>;
    purge(holder: HTMLElement): void;
  };
  export default Plotly;
}
