// A server with no shutdown code: node server.js PORT. /N is answered after N milliseconds.
const server = require("http").createServer((request, response) => {
  const answer = () => response.end("done");
  request.resume().on("end", () => setTimeout(answer, Number(request.url.slice(1)) || 0));
});
// Longer than any run, so that only a stop closes a connection.
server.keepAliveTimeout = 600_000;
server.listen(Number(process.argv[2]), "127.0.0.1", () => console.log("server listens"));
