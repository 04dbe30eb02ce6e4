// Sends a Node process's model calls to the recorded replies, as diverting.py does for Python.
// Node's own clients ignore HTTPS_PROXY.
"use strict";

const http = require("node:http");
const https = require("node:https");
const { syncBuiltinESMExports } = require("node:module");
const { urlToHttpOptions } = require("node:url");

const HEADER = "x-replay-call";

function divert({ server, path, telling_url, telling_body }) {
  const isForModel = (method, url) => /^post$/i.test(method) && new RegExp(path).test(url.split("?")[0]);
  const isTelling = (url, body) =>
    typeof body !== "string" || new RegExp(telling_url).test(url) || new RegExp(telling_body).test(body);

  const fetch = globalThis.fetch;
  if (fetch) {
    globalThis.fetch = function (resource, options) {
      const url = String(resource?.url ?? resource);
      if (!isForModel(options?.method ?? resource?.method, url) || !isTelling(url, options?.body)) {
        return fetch.apply(this, arguments);
      }
      const { headers, body, signal } = new Request(resource, options);
      headers.set(HEADER, JSON.stringify({ url: new URL(url).href }));
      return fetch(server, { method: "POST", headers, body, signal, duplex: "half" });
    };
  }

  const plainRequest = http.request;
  for (const [protocol, library] of [["http:", http], ["https:", https]]) {
    const request = library.request;
    library.request = function (...args) {
      const options = Object.assign({}, ...args.map(asOptions));
      const port = options.port && Number(options.port) !== library.globalAgent.defaultPort ? `:${options.port}` : "";
      const target = options.path ?? "/";
      const url = target.startsWith("/") ? `${protocol}//${options.hostname ?? options.host}${port}${target}` : target;
      if (!isForModel(options.method, url)) {
        return request.apply(this, args);
      }
      const headers = { ...options.headers, [HEADER]: JSON.stringify({ url }) };
      const callback = args.find((each) => typeof each === "function");
      return plainRequest(server, { method: "POST", headers, signal: options.signal, agent: false }, callback);
    };
  }
  syncBuiltinESMExports();
}

function asOptions(argument) {
  return typeof argument === "string" || argument instanceof URL ? urlToHttpOptions(new URL(argument)) : argument;
}

if (process.env.REPLAY_REPLIES) {
  divert(JSON.parse(process.env.REPLAY_REPLIES));
}
