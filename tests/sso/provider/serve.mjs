// node-oidc-provider on loopback, with a form that takes any name. PUT /control changes its people and its ways.
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";

import Provider from "oidc-provider";

const { PORT, CLIENT_SECRET, RETURN_URL } = process.env;
const keys = {};
const ways = { people: {}, key: "first", groupsInToken: true, refreshes: true, down: false, forged: null };
let provider;

function build() {
  keys[ways.key] ??= generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  provider = new Provider(`http://127.0.0.1:${PORT}`, {
    clients: [
      {
        client_id: "crossdock",
        client_secret: CLIENT_SECRET,
        redirect_uris: [RETURN_URL],
        grant_types: ["authorization_code", "refresh_token"],
      },
    ],
    jwks: { keys: [{ ...keys[ways.key], kid: ways.key }] },
    cookies: { keys: [CLIENT_SECRET] },
    claims: { profile: ["preferred_username"], groups: ["groups"] },
    conformIdTokenClaims: !ways.groupsInToken,
    features: { devInteractions: { enabled: false } },
    pkce: { required: () => true },
    issueRefreshToken: (_, __, code) => ways.refreshes && code.scopes.has("offline_access"),
    rotateRefreshToken: true,
    findAccount: (_, sub) =>
      ways.people[sub] ? { accountId: sub, claims: () => ({ sub, ...ways.people[sub] }) } : undefined,
  });
  provider.use(async (context, next) => {
    await next();
    const changes = ways.forged?.[context.path];
    if (changes) context.body = { ...context.body, ...changes };
  });
}

async function interact(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end(`<!doctype html><link rel="icon" href="data:,"><form method="post">
      <label>Subject <input name="subject"></label> <button>Continue</button></form>`);
  }
  const accountId = new URLSearchParams(await text(request)).get("subject");
  if (!ways.people[accountId]) {
    const refusal = { error: "access_denied", error_description: "Nobody has that subject." };
    return provider.interactionFinished(request, response, refusal);
  }
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

build();
createServer(async (request, response) => {
  if (request.url === "/control") {
    const { changedPeople, ...changes } = await json(request);
    const rebuilt = ["key", "groupsInToken"].some((name) => name in changes && changes[name] !== ways[name]);
    Object.assign(ways.people, changedPeople);
    Object.assign(ways, changes);
    if (rebuilt) build();
    return response.end();
  }
  if (ways.down) return request.socket.destroy();
  return request.url.startsWith("/interaction/") ? interact(request, response) : provider.callback()(request, response);
}).listen(Number(PORT), "127.0.0.1");
