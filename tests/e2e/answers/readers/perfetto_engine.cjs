// perfetto_engine.cjs DIRECTORY: runs the WebAssembly engine of Perfetto's UI. Standard input is a
// TraceProcessorRpcStream and standard output is the replies. Standard error gets the milliseconds
// that the requests took, without starting the engine.
const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

// Node would print the bundle's one line of source with the error.
process.on("uncaughtException", (error) => {
  console.error(error.stack?.slice(-1500));
  process.exit(1);
});

const directory = process.argv[2];

class FileRequest {
  file = "";
  status = 200;
  /** @type {ArrayBuffer | undefined} */
  response;

  /** @param {string} _method @param {string} url */
  open(_method, url) {
    this.file = path.join(directory, path.basename(url));
  }

  send() {
    this.response = new Uint8Array(fs.readFileSync(this.file)).buffer;
  }
}

/** @type {Record<string, any>} */
const worker = {
  location: { href: "file:///engine_bundle.js" },
  importScripts() {},
  WorkerGlobalScope: class {},
  XMLHttpRequest: FileRequest,
  console: { ...console, log() {} },
  TextDecoder,
  TextEncoder,
  setTimeout,
  clearTimeout,
  performance,
  crypto,
  URL,
  Uint8Array,
};
worker.self = worker;
vm.runInNewContext(fs.readFileSync(path.join(directory, "engine_bundle.js"), "utf8"), worker);

setTimeout(() => {
  /** @type {Record<string, any>} */
  const port = { postMessage: (/** @type {Uint8Array} */ reply) => process.stdout.write(Buffer.from(reply)) };
  worker.onmessage({ data: port });
  const requests = new Uint8Array(fs.readFileSync(0));
  const start = performance.now();
  port.onmessage({ data: requests });
  console.error(performance.now() - start);
});
