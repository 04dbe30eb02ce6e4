// Sends a Node process's model calls to the recorded replies, as diverting.py does for Python.
// Node's own clients ignore HTTPS_PROXY.
"use strict";

const childProcess = require("node:child_process");
const { createHash } = require("node:crypto");
const http = require("node:http");
const https = require("node:https");
const { syncBuiltinESMExports } = require("node:module");
const { delimiter, resolve } = require("node:path");
const { urlToHttpOptions } = require("node:url");

const HEADER = "x-replay-call";

function divert({ server, path, url_sign, body_sign }) {
  const hasModelPath = (method, url) => /^post$/i.test(method) && new RegExp(path).test(url.split("?")[0]);
  const hasModelSign = (url, body) =>
    typeof body !== "string" || new RegExp(url_sign).test(url) || new RegExp(body_sign).test(body);

  const fetch = globalThis.fetch;
  if (fetch) {
    globalThis.fetch = function (resource, options) {
      const url = String(resource?.url ?? resource);
      if (!hasModelPath(options?.method ?? resource?.method, url) || !hasModelSign(url, options?.body)) {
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
      if (!hasModelPath(options.method, url)) {
        return request.apply(this, args);
      }
      const headers = { ...options.headers, [HEADER]: JSON.stringify({ url }) };
      const callback = args.find((each) => typeof each === "function");
      return plainRequest(server, { method: "POST", headers, signal: options.signal, agent: false }, callback);
    };
  }
}

function asOptions(argument) {
  return typeof argument === "string" || argument instanceof URL ? urlToHttpOptions(new URL(argument)) : argument;
}

// As Dummies.without_keys in dummies.py.
function keyReplacer({ known, names, shapes, words, kept_start, mark }) {
  const fingerprint = (key) => createHash("sha256").update(key).digest("hex");
  const isKnown = (key) => known.includes(fingerprint(key));
  const dummy = (key) => (key.includes(mark) ? key : key.match(kept_start)[0] + mark + fingerprint(key).slice(0, 8));
  return (name, value) =>
    value && (name.toUpperCase().match(names) || (/KEY|TOKEN|SECRET/i.test(name) && isKnown(value)))
      ? dummy(value)
      : value.replace(new RegExp(words, "g"), (word) => (word.match(shapes) || isKnown(word) ? dummy(word) : word));
}

// As offline_environment in environment.py.
function prepareChildren({ forced, node_option, dummies }) {
  const fixed = { ...forced, no_proxy: "", NO_PROXY: "", REPLAY_RUN: process.env.REPLAY_RUN };
  const withoutKeys = keyReplacer(dummies);
  const bootstrap = resolve(__dirname, "../../record/run/bootstrap");

  function prepared(pairs) {
    const env = { ...dummies.in_files };
    for (const [name, value] of pairs.filter(([, value]) => value !== undefined)) {
      env[name] = fixed[name.toUpperCase()] ?? withoutKeys(name, String(value));
    }
    for (const [name, first, separator] of [["PYTHONPATH", bootstrap, delimiter], ["NODE_OPTIONS", node_option, " "]]) {
      env[name] = env[name]?.startsWith(first) ? env[name] : [first, env[name]].filter(Boolean).join(separator);
    }
    return { ...env, ...fixed };
  }

  // Every asynchronous way to start a process ends here.
  const { spawn } = childProcess.ChildProcess.prototype;
  childProcess.ChildProcess.prototype.spawn = function (options) {
    const env = prepared((options.envPairs ?? []).map((pair) => pair.split(/=(.*)/s)));
    return spawn.call(this, { ...options, envPairs: Object.entries(env).map((pair) => pair.join("=")) });
  };
  for (const name of ["spawnSync", "execSync", "execFileSync"]) {
    const start = childProcess[name];
    childProcess[name] = function (command, ...rest) {
      const options = rest.find((each) => each && typeof each === "object" && !Array.isArray(each));
      const env = prepared(Object.entries(options?.env ?? process.env));
      return start.call(this, command, ...rest.filter(Array.isArray), { ...options, env });
    };
  }
}

if (process.env.REPLAY_RUN) {
  const plan = JSON.parse(process.env.REPLAY_RUN);
  divert(plan.diversion);
  prepareChildren(plan);
  syncBuiltinESMExports();
}
