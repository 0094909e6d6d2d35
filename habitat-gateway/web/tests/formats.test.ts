// Runs the committed WebAssembly module through the page's bindings, and compares it with the CLI and the service.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { isSecureOrigin, originOf } from "../../extension/src/origins";
import type { Delivery } from "../src/api/types";
import { codeAt, valueOfField } from "../src/vault/fields";
import { canonicalHosts } from "../src/vault/hosts";
import { readExport } from "../src/vault/import";
import { MasterKey } from "../src/vault/masterKey";
import { call, loadWasm } from "../src/vault/wasm";
import { Owner, REPOSITORY } from "./owner";

const MODULE = readFileSync("web/dist/vault.wasm");
await loadWasm(new Response(MODULE));

const vectors = JSON.parse(readFileSync(join(REPOSITORY, "tests/fixtures/vault-vectors.json"), "utf8"));
const SAMPLES = join(REPOSITORY, "supervisor/cli/importers/tests/samples");

test("the shared vectors open, and only as what they were sealed for", async () => {
  const master = await MasterKey.unlock(vectors.password, vectors.lock);
  assert.deepEqual(
    new Set(vectors.items.map((item: { sealed_by: string }) => item.sealed_by)),
    new Set(["cli", "console"]),
  );
  for (const { binding, envelope, fields } of vectors.items) {
    assert.deepEqual(Object.fromEntries(master.open(binding, envelope)), fields);
    assert.throws(() => master.open({ ...binding, hosts: ["other.example.test"] }, envelope), /does not open/);
  }
  master.wipe();
  assert.throws(() => master.seal([[vectors.items[0].binding, new Map()]]), /has been locked/);
  const cheap = { ...vectors.lock, kdf: { ...vectors.lock.kdf, memory_kib: 64 } };
  await assert.rejects(MasterKey.unlock(vectors.password, cheap), /must use 19 MiB to 2 GiB/);
});

test("each seed of the shared vectors gives its code, or none", () => {
  assert.ok(vectors.totp.length > 0);
  for (const { seed, at, code } of vectors.totp) {
    if (code === null) assert.throws(() => codeAt(seed, at), /TOTP|time-based/, seed);
    else assert.equal(codeAt(seed, at).code, code, seed);
  }
});

test("what the vault-keeper would not seal, the page does not", () => {
  const master = new MasterKey(new Uint8Array(32).fill(1), "");
  const seal = (fields: Map<string, string>, delivery: Delivery) =>
    master.seal([[{ hosts: [], delivery, header: null, query: null, in_path: false, body_field: null }, fields]]);
  assert.throws(() => seal(new Map([["password", "half a \ud83d"]]), "injected"), /not text/);
  for (const [name, value, delivery, problem] of [
    ["username", "ada", "injected", /not secret/],
    ["totp", "123456", "injected", /no TOTP seed/],
    ["notes", "x".repeat(65_537), "injected", /over the limit/],
    ["password", "short", "brokered", /six characters/],
    ["password", "two\nlines", "brokered", /line end/],
    ["password", "no key", "ssh_agent", /no private key/],
  ] as const) {
    assert.throws(() => seal(new Map([[name, value]]), delivery), problem);
    seal(new Map([["other", value.slice(0, 65_536)]]), "injected");
  }
});

test("hosts get the service's spelling and order", async (t) => {
  const api = await (await Owner.serving(t)).caller("page", "--scope", "vault");
  const hosts = [
    "B.test.",
    "b.test:80",
    "https://b.test/",
    "b.test:1000",
    "b-c.test",
    "*.a.example.test",
    "ssh://a.test",
  ];
  hosts.push("[2001:DB8:0:0:0:0:0:1]:443", "192.0.2.7:8080", "20.0.0.1", "[::ffff:102:304]");
  const item = await api.post("vault/createPlain", { title: "hosts", hosts, secrets: { password: "a-made-up-token" } });
  assert.deepEqual(canonicalHosts(hosts, "brokered"), item.hosts);
  assert.deepEqual(canonicalHosts(["a.test", "a.test:443"], "ssh_agent"), ["a.test:22", "a.test"]);
  for (const [wrong, problem] of [
    ["a.test/path", /without a path/],
    ["user@a.test", /without a user name/],
    ["ä.test", /expected HOST/],
    ["a.test:0", /port from 1/],
    ["ftp://a.test", /expected HOST/],
  ] as const) {
    assert.throws(() => canonicalHosts([wrong], "brokered"), problem, wrong);
  }
});

test("an address is for one origin", () => {
  assert.equal(originOf("HTTPS://Bank.test:443/login?next=x"), "https://bank.test");
  assert.equal(originOf("bank.test:8443/login"), "https://bank.test:8443");
  assert.equal(originOf("https://bank.test@other.test"), "https://other.test");
  for (const none of ["androidapp://bank.test", "about:blank", "file:///bank.test", ""])
    assert.equal(originOf(none), undefined);
  const channels = ["http://127.0.0.1:1", "https://desk.test", "http://desk.test", "http://127.0.0.1.desk.test"];
  assert.deepEqual(channels.map(isSecureOrigin), [true, true, false, false]);
});

const login = (name: string, more: object, rest: object = {}) => ({
  type: 1,
  name,
  login: { password: "a value", ...more },
  ...rest,
});
const AWKWARD = {
  "odd.json": JSON.stringify({
    collections: [{ id: "c", name: "Team" }],
    items: [
      login("163", {
        totp: "not a seed!",
        uris: [{ uri: "https://ada:pw@a.test/x" }, { uri: null }, { uri: "b.test" }],
      }),
      login("", { username: "ada" }, { collectionIds: ["c", "gone"], archivedDate: "2020-01-01T00:00:00Z" }),
      login(
        "two\nlines",
        {},
        { fields: ["password", "pin", "pin", null, "__proto__"].map((name) => ({ name, value: 7 })) },
      ),
      login("trash", {}, { deletedDate: "2020-01-01T00:00:00Z" }),
      { type: 5, name: "ssh", sshKey: { privateKey: "private", publicKey: "public" } },
      { type: 99, name: "unknown", notes: "x" },
      { type: 2, name: "empty", notes: null },
    ],
  }),
  "bitwarden.csv":
    "folder,favorite,type,name,notes,fields,reprompt,login_uri,login_username,login_password,login_totp\n" +
    'Work,1,login,Forge,,"a: 1\nb: 2",0,"https://a.test,https://b.test",ada," p,""q"" ",JBSWY3DPEHPK3PXP\n,,note,Note,text,loose,0,,,,\n',
  "1password.csv":
    'Title;Url;Username;Password;OTPAuth;Favorite;Archived;Tags;Notes;Extra\r\nA;;ada;pw;;false;true;"x,y";"1\r\n2";e\r\n\r\n',
  "mixed-line-ends.csv": "name,password\nmixed,hunter2\r\n",
  "chrome.csv": "\ufeffname,url,username,password,note\na.test,https://a.test/,ada,pässword\n",
  "odd.env":
    '# note\r\nexport A=1 # c\r\nB=a#b\r\nC="x\\ny\\q\\"$Z"\r\nD=\'l1\r\nl2\\n\' # c\r\nA=2\r\nPATH=/bin\r\nE=\r\nF= #c\r\n  G = spaced ',
};

test("an export reads as `anima vault import` reads it", async (t) => {
  const owner = await Owner.serving(t);
  const samples = readdirSync(SAMPLES).filter((name) => !/^\.|expected/.test(name));
  const files = [
    ...samples.map((name) => [name, readFileSync(join(SAMPLES, name), "utf8")] as const),
    ...Object.entries(AWKWARD),
  ];
  let seen = 0;
  for (const [name, content] of files) {
    owner.write(name, content);
    await owner.anima(["vault", "import", name, "--library", "agent"]);
    await owner.anima(["vault", "export", `${name}.exported`, "--library", "agent"]);
    const all = JSON.parse(readFileSync(join(owner.workspace, `${name}.exported`), "utf8")).items;
    const place = { library: "agent" as const, workspaces: [owner.workspace], everywhere: false };
    const destination = { ...place, items: [], revisions: [] };
    const expected = call(
      "read_export",
      { name, folder: owner.workspace, destination },
      Buffer.from(content),
    ).entries.map(({ item, fields }) => {
      // The import itself sets these.
      const { id, version, library, made_by, created_at, updated_at, workspaces, ...details } = item;
      return { ...details, fields: Object.fromEntries(fields) };
    });
    const names = Object.keys(expected[0] ?? assert.fail(`${name} gave nothing`));
    const theirs = all
      .slice(seen)
      .map((item: Record<string, unknown>) => Object.fromEntries(names.map((key) => [key, item[key]])));
    assert.deepEqual(expected, theirs, name);
    seen = all.length;
  }
});

test("a file whose passwords are in doubt is refused, without being quoted", () => {
  for (const [name, content, problem] of [
    ["a.csv", 'name,password\na,"hunter2\nb,c\n', /never closed/],
    ["a.csv", "name,password\na,hunter2,more\n", /more cells/],
    ["a.csv", "name,password\nhunter2,1.23E+15\n", /spreadsheet/],
    ["a.csv", "name, password\na, hunter2\n", /spaces/],
    ["a.csv", Buffer.from("name,password\na,hunter2\xe4\n", "latin1"), /UTF-8/],
    ["a.json", '{"items": [hunter2', /not valid JSON/],
    ["a.json", '{"format": "habitat-vault", "version": 1, "items": []}', /`anima vault import` reads/],
    ["a.json", '{"encrypted": true, "data": "hunter2"}', /encrypted/],
    [".env", "A=1\nB='hunter2\n", /line 2/],
    [".env", "hunter2\n", /line 1/],
    ["a.kdbx", Buffer.from("03d9a29a67fb4bb5", "hex"), /KeePass database, which `anima vault import FILE` opens/],
  ] as const) {
    const isExpected = ({ message }: Error) => problem.test(message) && !message.includes("hunter2");
    assert.throws(() => readExport({ name, content: Buffer.from(content) }), isExpected, `${problem}`);
  }
});

test("a line end that differs from the header's is no part of a password", () => {
  const { entries } = readExport({ name: "a.csv", content: Buffer.from(AWKWARD["mixed-line-ends.csv"]) });
  assert.deepEqual(entries[0]?.fields, [["password", "hunter2"]]);
});

test("a one-time code is given in place of its seed, with the time that it has left", () => {
  const seed = "otpauth://totp/a?secret=JBSWY3DPEHPK3PXP&Period=60";
  assert.deepEqual(codeAt(seed, 70.5), { code: codeAt("JBSWY3DPEHPK3PXP", 59).code, period: 60, secondsLeft: 50 });
  assert.match(valueOfField(new Map([["totp", seed]]), "totp"), /^\d{6}$/);
  assert.throws(() => valueOfField(new Map([["notes", seed]]), "totp"), /no field "totp"/);
});

test("each sealing draws new random numbers", () => {
  const master = new MasterKey(new Uint8Array(32).fill(1), "");
  const seal = () =>
    master.seal([
      [
        { hosts: [], delivery: "injected", header: null, query: null, in_path: false, body_field: null },
        new Map([["pin", "1"]]),
      ],
    ])[0];
  assert.notEqual(seal()?.secrets_enc, seal()?.secrets_enc);
});

test("the module can only read its input, write its output and draw random numbers", () => {
  const imports = WebAssembly.Module.imports(new WebAssembly.Module(MODULE)).map(({ name }) => name);
  assert.deepEqual(imports.sort(), ["fill_random", "read_input", "write_output"]);
});
