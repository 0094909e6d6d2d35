/** The origin of a web address, which is taken to be https if it names no scheme. */
export function originOf(address: string): string | undefined {
  const whole = /^[a-z][\w+.-]*:(?!\d+(\/|$))/i.test(address) ? address : `https://${address}`;
  const url = URL.canParse(whole) ? new URL(whole) : undefined;
  return url && ["http:", "https:"].includes(url.protocol) ? url.origin : undefined;
}

/** Whether the origin is HTTPS or loopback, so that a token sent there cannot be read on the network. */
export function isSecureOrigin(origin: string): boolean {
  const { protocol, hostname } = new URL(origin);
  return protocol === "https:" || /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname);
}
