// One gesture does one thing, and only to the control at which it was aimed.
//
// Pages change by themselves, and after each action. A control that thereby arrives under the pointer, or where another
// control was, is held: it is dimmed and takes no click until the person has had time to see it.
"use strict";

const CONTROLS = ".action button, .heading .button";
const HOLD_MS = 1000;
// A hand moves a little between two clicks.
const SLACK_PX = 12;
const releases = new WeakMap();
// It is carried from page to page, since the second half of a double click can reach the next one.
let pointer = JSON.parse(sessionStorage.getItem("pointer"));

function hold(control) {
  control.setAttribute("aria-disabled", "true");
  clearTimeout(releases.get(control));
  releases.set(control, setTimeout(() => control.removeAttribute("aria-disabled"), HOLD_MS));
}

function placesOfControls() {
  return new Map([...document.querySelectorAll(CONTROLS)].map((control) => [control, control.getBoundingClientRect()]));
}

const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

function holdArrivals(before) {
  for (const [control, place] of placesOfControls()) {
    const earlier = before.get(control);
    if (earlier?.x === place.x && earlier?.y === place.y) continue;
    const isUnderPointer = pointer !== null && overlap(place, pointer);
    const isInPlaceOfAnother = [...before].some(([other, itsPlace]) => other !== control && overlap(place, itsPlace));
    if (isUnderPointer || isInPlaceOfAnother) hold(control);
  }
}

// Makes a change to the page.
function holdingMovedControls(change) {
  const before = placesOfControls();
  change();
  holdArrivals(before);
}

function notePointer({ clientX: x, clientY: y }) {
  pointer = { left: x - SLACK_PX, right: x + SLACK_PX, top: y - SLACK_PX, bottom: y + SLACK_PX };
}

function screenClick(event) {
  const control = event.target.closest(CONTROLS);
  // `detail` counts the clicks of a double click, however slow the person's settings let that be.
  if (!control || (!control.hasAttribute("aria-disabled") && event.detail < 2)) return;
  event.preventDefault();
  hold(control);
}

document.addEventListener("pointermove", notePointer);
document.addEventListener("pointerdown", notePointer);
document.addEventListener("click", screenClick, { capture: true });
window.addEventListener("pagehide", () => sessionStorage.setItem("pointer", JSON.stringify(pointer)));
holdArrivals(new Map());
