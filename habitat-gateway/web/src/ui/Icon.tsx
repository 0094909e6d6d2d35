const PATHS = {
  overview: "M3 12h4l3-7 4 14 3-7h4",
  approvals: "M12 3 5 6v5c0 5 3 8 7 10 4-2 7-5 7-10V6zM9 12l2 2 4-4",
  activity: "M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1",
  jobs: "M4 5h16v14H4zM8 10l2.5 2L8 14M13 14h3",
  locked: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  unlocked: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 7.5-2",
  settings: "M4 7h9M17 7h3M4 17h3M11 17h9M13 5h4v4h-4zM7 15h4v4H7z",
  close: "M6 6l12 12M18 6 6 18",
  check: "M5 12.5l4.5 4.5L19 7.5",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
