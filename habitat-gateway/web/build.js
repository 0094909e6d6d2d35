// Makes the API's types, web/dist and extension/dist. They are committed so that building Habitat needs only Rust.
// With --check it writes nothing, and fails if they are not what the sources give.

import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { basename, relative } from "node:path";
import { build } from "esbuild";
import { generateTypes } from "./generate-types.js";
import * as wasm from "./wasm/build.js";

const PRODUCTS = {
  "web/dist": {
    bundled: { app: "web/src/main.tsx" },
    copied: ["web/src/index.html", "web/src/icon.svg"],
  },
  "extension/dist": {
    bundled: { worker: "extension/src/worker.ts", popup: "extension/src/popup.tsx" },
    copied: ["extension/src/manifest.json", "extension/src/popup.html"],
  },
};

/** The licences of the npm packages whose code is in a bundle, and of the crates in the WebAssembly module. */
function licences(metafile) {
  const inputs = Object.values(metafile.outputs).flatMap((output) => Object.entries(output.inputs));
  const used = inputs.filter(([, input]) => input.bytesInOutput > 0);
  const names = new Set(used.flatMap(([path]) => path.match(/(?<=node_modules\/)(@[^/]+\/)?[^/]+/)?.[0] ?? []));
  const licence = (name) => {
    const file = readdirSync(`node_modules/${name}`).find((file) => /^licen[cs]e/i.test(file));
    return `${name}\n\n${readFileSync(`node_modules/${name}/${file}`, "utf8").trim()}\n`;
  };
  return [...[...names].sort().map(licence), ...wasm.crateLicences()].join("\n\n");
}

const isCheck = process.argv.includes("--check");

function reportStale(path) {
  console.error(`${path} does not match its sources; run \`npm run build\` in habitat-gateway`);
  process.exitCode = 1;
}

if (!wasm.isCurrent()) {
  if (isCheck) reportStale(wasm.MODULE);
  else wasm.rebuild();
}

const files = new Map([["web/src/api/types.ts", await generateTypes()]]);
for (const [outdir, { bundled, copied }] of Object.entries(PRODUCTS)) {
  const { outputFiles, metafile } = await build({
    entryPoints: bundled,
    outdir,
    bundle: true,
    minify: true,
    format: "esm",
    target: ["chrome123", "firefox128", "safari18"],
    legalComments: "none",
    lineLimit: 500,
    metafile: true,
    write: false,
  });
  for (const { path, text } of outputFiles) files.set(relative(".", path), text);
  for (const path of copied) files.set(`${outdir}/${basename(path)}`, readFileSync(path, "utf8"));
  files.set(`${outdir}/licences.txt`, licences(metafile));
}

for (const [path, text] of files) {
  if (existsSync(path) && readFileSync(path, "utf8") === text) continue;
  if (isCheck) reportStale(path);
  else writeFileSync(path, text);
}
