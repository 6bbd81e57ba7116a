// Runs four jobs over gRPC: node framework.js RUN PROTOS
const grpc = require("@grpc/grpc-js"), loader = require("@grpc/proto-loader"), fs = require("fs");
const [run, protos] = process.argv.slice(2), read = (name) => fs.readFileSync(`${run}/live/${name}`);
const api = loader.loadSync("mesowatt_protos/scheduler.proto", { includeDirs: [protos], longs: Number, enums: String });
const master = new (grpc.loadPackageDefinition(api).mesowatt.v1.Scheduler)(
  JSON.parse(read("master.json")).address, grpc.credentials.createSsl(read("master.crt")),
  { "grpc.ssl_target_name_override": "mesowatt-master", "grpc.enable_http_proxy": 0 });
const metadata = new grpc.Metadata();
metadata.set("authorization", `Bearer ${read("token").toString().trim()}`);
const stream = master.Connect(metadata);
const send = (...messages) => stream.write({ header: { protocolVersion: 1 }, messages });
const heartbeat = setInterval(send, 500), resources = { cpus: 2000 }, durationUs = 10e6;
let waiting = 4, unfinished = 4, serial = 0, submitUs;

stream.on("data", ({ header, messages = [] }) => {
  for (const { subscribed, offers, jobUpdates } of messages) {
    if (subscribed) {
      submitUs = header.clock.nowUs;
      const entry = { name: "job", count: 4, numbered: true, submitUs, durationUs, ...resources };
      send({ report: { seq: 1, submitted: [entry] } });
    }
    for (const { id, host, resources: free } of offers?.offers ?? []) {
      const tasks = [{ host, resources, durationUs }];
      const launches = waiting && free.cpus >= 2000 ? [{ job: `job-${waiting--}`, kind: "job", submitUs, tasks }] : [];
      send({ accept: { serial: ++serial, offerIds: [id], launches } });
    }
    for (const { state } of jobUpdates?.updates ?? []) {
      if (state === "STATE_FINISHED" && !--unfinished) {
        clearInterval(heartbeat);
        send({ done: {} });
        return stream.end();
      }
    }
  }
});
send({ subscribe: { name: "node", policy: "spread" } });
