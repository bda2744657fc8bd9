/**
 * pika's `pika.adapters` package. Each name is both a value and a type.
 * @module adapters
 */
import * as channels from './blocking/blocking-connection.js';
import * as connections from './blocking/blocking-connection.js';
import * as messages from './codec/returned-message.js';
import * as loops from './select/io-loop.js';
import * as select from './select/select-connection.js';

export { BlockingConnection } from './blocking/blocking-connection.js';
export { IOLoop } from './select/io-loop.js';
export { SelectConnection } from './select/select-connection.js';

/** pika's `pika.adapters.blocking_connection` module. */
export namespace blocking_connection {
  export import BlockingChannel = channels.BlockingChannel;
  export import BlockingConnection = connections.BlockingConnection;
  export import ReturnedMessage = messages.ReturnedMessage;
}

/** pika's `pika.adapters.select_connection` module. */
export namespace select_connection {
  export import IOLoop = loops.IOLoop;
  export import SelectConnection = select.SelectConnection;
}
