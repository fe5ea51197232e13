// Runs before a page's own scripts. `usableAt` is when what it must show was last drawn anew, or null while some is lacking.
({ selector, least, text }) => {
  const all = (wanted) => [...document.querySelectorAll(wanted)];
  const shown = () => {
    const found = all(selector).filter((each) => each.textContent.includes(text));
    if (found.length < least || all('[aria-label="Loading"], [aria-busy="true"]').length) return null;
    return String([all("th").length, all("figure[data-points]").map((each) => each.dataset.points)]);
  };
  let last = null;
  let due = false;
  window.usableAt = null;
  const look = () => {
    due = false;
    const now = shown();
    if (now === last) return;
    last = now;
    // A timer set in a frame's callback runs once that frame has been laid out and painted.
    setTimeout(() => (window.usableAt = now === null ? null : performance.now()));
  };
  new MutationObserver(() => {
    if (!due) requestAnimationFrame(look);
    due = true;
  }).observe(document, { subtree: true, childList: true, attributes: true, characterData: true });
}
