// Compiles this crate to web/dist/vault.wasm. That takes minutes and needs Rust's WebAssembly target, so
// web/dist/vault.json records a hash of the sources, and checking for a stale module only compares hashes.

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";

export const MODULE = "web/dist/vault.wasm";
const RECORD = "web/dist/vault.json";
const TRIPLE = "wasm32-unknown-unknown";
const PACKAGE = ["--locked", "--package", "habitat-wasm", "--target", TRIPLE];

const run = (program, words, env = {}) =>
  execFileSync(program, words, {
    encoding: "utf8",
    env: { ...process.env, ...env },
    maxBuffer: 1 << 28,
    stdio: ["ignore", "pipe", "inherit"],
  }).trim();
const sha256 = (content) => createHash("sha256").update(content).digest("hex");
const readRecord = () => (existsSync(RECORD) ? JSON.parse(readFileSync(RECORD, "utf8")) : {});

/** The crates that are linked into the module. Only those of this repository have a `folder`. */
function linkedCrates() {
  const options = ["--quiet", "--edges", "normal,no-proc-macro", "--prefix", "none", "--no-dedupe"];
  const lines = run("cargo", ["tree", ...PACKAGE, ...options, "--format", "{p}|{f}"]).split("\n");
  return [...new Set(lines)].sort().map((line) => {
    const [, name, version, folder, features] = line.match(/^(\S+) v(\S+)(?: \((.*)\))?\|(.*)$/);
    return { name, version, folder, features };
  });
}

/** Covers this script, the Cargo profile, our crates' sources, and the other crates' versions and features. */
function hashOfSources() {
  const sources = (folder) =>
    readdirSync(join(folder, "src"), { recursive: true })
      .filter((path) => path.endsWith(".rs"))
      .sort()
      .map((path) => [path, readFileSync(join(folder, "src", path), "utf8")]);
  const crates = linkedCrates().map(({ name, version, folder, features }) => [
    name,
    features,
    folder ? sources(folder) : version,
  ]);
  const [profile] = readFileSync("../Cargo.toml", "utf8").match(/^\[profile\.wasm\]\n(.+\n)+/m);
  return sha256(JSON.stringify([readFileSync("web/wasm/build.js", "utf8"), profile, crates]));
}

/** Each licence text once, with the crates that have it. Of a choice between MIT and others, only MIT is given. */
function licences(crates) {
  const names = new Map();
  for (const { name, folder } of crates) {
    const files = readdirSync(folder).filter((file) => /^licen[cs]e/i.test(file));
    if (files.length === 0) throw new Error(`the crate ${name} has no licence file`);
    const hasMit = files.some((file) => /mit/i.test(file));
    for (const file of files.filter((file) => !(hasMit && /apache|zlib/i.test(file))).sort()) {
      const text = readFileSync(join(folder, file), "utf8").replaceAll("\r\n", "\n").trim();
      names.set(text, [...(names.get(text) ?? []), name]);
    }
  }
  return [...names].map(([text, names]) => `${names.join(", ")}\n\n${text}\n`);
}

/** Returns the module, and the licences of the crates in it. */
function compile() {
  const metadata = JSON.parse(
    run("cargo", ["metadata", "--locked", "--format-version=1", "--filter-platform", TRIPLE]),
  );
  const external = linkedCrates()
    .filter(({ folder }) => !folder)
    .map(({ name, version }) => metadata.packages.find((one) => one.name === name && one.version === version))
    .map(({ name, manifest_path }) => ({ name, folder: dirname(manifest_path) }));
  const sysroot = run("rustc", ["--print", "sysroot"]);
  if (!existsSync(join(sysroot, "lib/rustlib", TRIPLE))) run("rustup", ["target", "add", TRIPLE]);
  const [, commit] = run("rustc", ["-vV"]).match(/^commit-hash: (.*)$/m);
  const flags = [
    '--cfg=getrandom_backend="custom"',
    // Panic messages name source files. These keep the builder's paths out of them.
    ...new Set(external.map(({ folder }) => `--remap-path-prefix=${dirname(folder)}=crates`)),
    `--remap-path-prefix=${sysroot}/lib/rustlib/src/rust=/rustc/${commit}`,
  ];
  const env = { CARGO_ENCODED_RUSTFLAGS: flags.join("\x1f"), CARGO_INCREMENTAL: "0" };
  run("cargo", ["rustc", ...PACKAGE, "--profile", "wasm", "--crate-type", "cdylib"], env);
  const module = readFileSync(join(metadata.target_directory, TRIPLE, "wasm/habitat_wasm.wasm"));
  const leaked = [homedir(), resolve(".."), sysroot].find((folder) => module.includes(`${folder}/`));
  if (leaked) throw new Error(`the module contains the path ${leaked}`);
  return { module, licences: licences(external) };
}

export function isCurrent() {
  const { sources, module } = readRecord();
  return existsSync(MODULE) && module === sha256(readFileSync(MODULE)) && sources === hashOfSources();
}

export function rebuild() {
  const sources = hashOfSources();
  const { module, licences } = compile();
  const record = { sources, module: sha256(module), compiler: run("rustc", ["--version"]), licences };
  writeFileSync(MODULE, module);
  writeFileSync(RECORD, `${JSON.stringify(record, null, 2)}\n`);
}

export const crateLicences = () => readRecord().licences ?? [];
