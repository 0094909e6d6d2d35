// A User item is sealed for its hosts before the service sees them, so they must have the service's spelling and order.

const HTTPS_PORT = 443;
const SCHEME_PORTS = new Map(Object.entries({ https: 443, wss: 443, http: 80, ws: 80, ssh: 22 }));
const FORM = /^(?:(\w+):\/\/)?(\[[\da-f:]+\]|(?:\*\.)?[\w.-]+?)\.?(?::(\d+))?\/?$/;

function parse(text: string, usualPort: number): { host: string; port: number } {
  const [, scheme, name = "", given] = text.trim().toLowerCase().match(FORM) ?? [];
  const port = given ? Number(given) : scheme ? SCHEME_PORTS.get(scheme) : usualPort;
  const isIpv6 = name.startsWith("[");
  const host = isIpv6 && URL.canParse(`http://${name}`) ? new URL(`http://${name}`).hostname.slice(1, -1) : name;
  // The service spells an address that only wraps an IPv4 one as that.
  if (!host || host.startsWith("[") || host.startsWith("::ffff:") || !port || port > 65_535) {
    throw new Error(
      "hosts: expected HOST or HOST:PORT, where HOST is a name in ASCII, `*.` and a name, or an IP address",
    );
  }
  return { host, port };
}

export function canonicalHosts(texts: string[], usualPort = HTTPS_PORT): string[] {
  const hosts = texts.map((text) => parse(text, usualPort));
  hosts.sort((one, other) => (one.host === other.host ? one.port - other.port : one.host < other.host ? -1 : 1));
  const spell = ({ host, port }: (typeof hosts)[number]) =>
    (host.includes(":") ? `[${host}]` : host) + (port === HTTPS_PORT ? "" : `:${port}`);
  return [...new Set(hosts.map(spell))];
}

/** For where a missing port would mean another than 443. */
export const withPort = (host: string) => (/:\d+$/.test(host) ? host : `${host}:${HTTPS_PORT}`);
