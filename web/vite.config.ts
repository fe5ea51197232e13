import { fileURLToPath } from "node:url";
import { gzipSync } from "node:zlib";

import react from "@vitejs/plugin-react";
import { defineConfig, type Plugin } from "vite";

const here = (path: string) => fileURLToPath(new URL(path, import.meta.url));

/** The gateway sends these twins as they are, and compresses nothing itself. */
const gzipTwins: Plugin = {
  name: "gzip-twins",
  async writeBundle({ dir }, bundle) {
    for (const name of Object.keys(bundle).filter((each) => /\.(js|css)$/.test(each))) {
      await this.fs.writeFile(`${dir}/${name}.gz`, gzipSync(await this.fs.readFile(`${dir}/${name}`)));
    }
  },
};

/** With every style that another overrides, so that those keep their order. */
const SHARED = /node_modules[\\/]@(mantine|tabler|fontsource-variable)[\\/]|src[\\/](api|ui|theme)[\\/]/;

export default defineConfig(({ command }) => ({
  plugins: [react(), gzipTwins],
  resolve: { alias: { "@": here("src") } },
  html: command === "build" ? { cspNonce: "__CSP_NONCE__" } : {},
  server: { proxy: { "/api": process.env.CROSSDOCK_URL ?? "http://127.0.0.1:8470" } },
  build: {
    outDir: here("../services/gateway/crossdock_gateway/static"),
    emptyOutDir: true,
    assetsInlineLimit: 0,
    reportCompressedSize: false,
    chunkSizeWarningLimit: 5000,
    license: { fileName: "licenses.md" },
    rolldownOptions: {
      input: [here("index.html"), here("frame.html")],
      // Left to itself the bundler makes a file of each shared component, and a page then needs dozens.
      output: { codeSplitting: { groups: [{ name: "shared", test: SHARED }] } },
    },
  },
}));
