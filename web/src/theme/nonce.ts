/** A `<style>` element applies only if it carries this. The gateway makes a new one for each page load. */
export const STYLE_NONCE = document.querySelector<HTMLMetaElement>("meta[property=csp-nonce]")?.nonce ?? "";
