import { html } from "../lib/html.js";

// Strokes on a grid of 24.
const PATHS = {
  people: "M9 11a3.5 3.5 0 1 0 0-7 3.5 3.5 0 0 0 0 7ZM2.5 20a6.5 6 0 0 1 13 0M16 4.3a3.5 3.5 0 0 1 0 6.4M18 14.6c2.1.9 3.5 3 3.5 5.4",
  recall: "M11 18a7 7 0 1 0 0-14 7 7 0 0 0 0 14ZM16 16l5 5",
  recalls: "M4 12a8 8 0 1 1 2.5 5.8M4 12l-2-3M4 12l3-2M12 8v4l3 2",
  reviews: "M3 13l3-8h12l3 8v6H3ZM3 13h5l1 3h6l1-3h5",
  erasures: "M12 3l8 3v6c0 4.5-3.5 7.5-8 9-4.5-1.5-8-4.5-8-9V6ZM9 12l2 2 4-4",
  audit: "M6 3h9l4 4v14H6ZM9.5 11h6M9.5 15h6",
  status: "M3 12h4l3-7 4 14 3-7h4",
  keys: "M8 20a4.5 4.5 0 1 0 0-9 4.5 4.5 0 0 0 0 9ZM11.3 12.2L20 3.5M16 7.5l3 3",
  policy: "M4 7h9M17 7h3M4 17h3M11 17h9M13 4.5v5h4v-5ZM7 14.5v5h4v-5Z",
  good: "M12 21a9 9 0 1 0 0-18 9 9 0 0 0 0 18ZM8 12l3 3 5-6",
  warn: "M12 4l9.5 16h-19ZM12 10v4M12 17v.1",
  bad: "M12 21a9 9 0 1 0 0-18 9 9 0 0 0 0 18ZM12 7.5V13M12 16.3v.1",
  info: "M12 21a9 9 0 1 0 0-18 9 9 0 0 0 0 18ZM12 11v5.5M12 7.7v.1",
  waiting: "M12 21a9 9 0 1 0 0-18 9 9 0 0 0 0 18ZM12 7v5l3 2",
  close: "M6 6l12 12M18 6L6 18",
  menu: "M4 7h16M4 12h16M4 17h16",
  back: "M14 6l-6 6 6 6",
  next: "M10 6l6 6-6 6",
  download: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14",
  add: "M12 5v14M5 12h14",
};

export const Icon = ({ name }) => html`<svg class="icon" viewBox="0 0 24 24" aria-hidden="true"><path d=${PATHS[name]} /></svg>`;
