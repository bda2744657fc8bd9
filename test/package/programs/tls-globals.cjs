// Prints the globals that TLS connections of both APIs have added.
const before = Reflect.ownKeys(globalThis);
const pika = require('pika-ts');

const { AMQPS_URL: url, CA: ca } = process.env;
const keywords = { ssl_options: new pika.SSLOptions({ ca }) };
new pika.BlockingConnection(url, keywords).close();
pika.connect(url, keywords).then(async (connection) => {
  await connection.close();
  const added = Reflect.ownKeys(globalThis).filter((name) => !before.includes(name));
  console.log(JSON.stringify(added.map(String)));
});
