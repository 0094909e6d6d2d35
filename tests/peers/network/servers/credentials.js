export const SECRET = process.argv[2];

// What the request presents: a token, a key in `X-Api-Key`, or the decoded `user:password` of Basic.
export function credential({ headers }) {
  const [scheme, value = headers["x-api-key"] ?? ""] = (headers.authorization ?? "").split(" ");
  return scheme.toLowerCase() === "basic" ? Buffer.from(value, "base64").toString() : value;
}

export const isAuthorized = (request) => credential(request).split(":").includes(SECRET);
