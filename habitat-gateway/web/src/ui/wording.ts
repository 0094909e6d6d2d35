// The service words its errors for the command line. Where one names a flag, the page names its own control instead.

const CONTROLS: [RegExp, string][] = [
  [/add --inject/, "choose “Injected” under “In a call”"],
  [/add --username KEY_ID/, "fill in “User name”"],
  [/give another with --title/, "give another under “Your own title”"],
  [/with `--host-port`, or `/, "with `"],
  [/make its token in a project, or with --workspace DIR/, "run `anima console` in a project's folder"],
  [/make a token with `--scope \w+`/, "use a token that has it"],
  [/use a token that was made with `--subject-id 1`/, "sign in with `anima console`"],
  [/; send include_secrets: false for the rest/, ""],
];

export const inPageWords = (message: string) =>
  CONTROLS.reduce((text, [flag, control]) => text.replace(flag, control), message);
