/** The outline of each view's icon, on a grid of 16 by 16. */
const OUTLINES = {
  Usage: 'M3 13.5v-4M8 13.5v-11M13 13.5v-7',
  Calls: 'M6 4h8M6 8h8M6 12h8M2 4h1M2 8h1M2 12h1',
  Skills: 'M9 1.5 3 9h4.5L7 14.5 13 7H8.5z',
  Connect: 'M6 1.5v3M10 1.5v3M3.5 4.5h9V7a4.5 4.5 0 0 1-9 0zM8 11.5v3',
  Apps: 'M2 2h4.5v4.5H2zM9.5 2H14v4.5H9.5zM2 9.5h4.5V14H2zM9.5 9.5H14V14H9.5z',
  Keys: 'M8 11a3 3 0 1 1-6 0 3 3 0 0 1 6 0zM7.2 8.8 13.5 2.5M11.5 4.5l2 2',
};

export function Icon({ name }: { name: keyof typeof OUTLINES }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={OUTLINES[name]} />
    </svg>
  );
}
