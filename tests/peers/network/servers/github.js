// As much of GitHub's API as `gh auth status`, `gh api` and `gh pr create` need.

import { json } from "node:stream/consumers";

const ROUTES = {
  "GET /": () => ({}),
  "GET /user": () => ({ login: "octocat" }),
  "POST /graphql": async (request) => {
    const { query } = await json(request);
    const project = { id: "1", name: "project", owner: { login: "acme" }, defaultBranchRef: { name: "main" }, viewerPermission: "WRITE" };
    const pullRequest = { id: "8", url: "https://github.com/acme/project/pull/8" };
    if (query.includes("createPullRequest")) return { data: { createPullRequest: { pullRequest } } };
    return { data: query.includes("repository(") ? { repository: project } : { viewer: { login: "octocat" } } };
  },
  "POST /repos/acme/project/issues": async (request) => ({ number: 7, title: (await json(request)).title }),
};

export async function github(request, response, url) {
  const body = await ROUTES[`${request.method} ${url.pathname}`]?.(request);
  response.writeHead(body ? 200 : 404, { "content-type": "application/json", "x-oauth-scopes": "repo, read:org" });
  response.end(JSON.stringify(body ?? { message: "Not Found" }));
}
