/** Modules of pika that only hold other names for classes. Each name is both a value and a type. */
import * as keywordParameters from './parameters/connection-parameters.js';
import * as tls from './parameters/ssl-options.js';
import * as urlParameters from './parameters/url-parameters.js';
import * as select from './select/select-connection.js';

/** pika's `pika.connection` module. */
export namespace connection {
  export import Connection = select.SelectConnection;
  export import ConnectionParameters = keywordParameters.ConnectionParameters;
  export import Parameters = keywordParameters.ConnectionParameters;
  export import SSLOptions = tls.SSLOptions;
  export import URLParameters = urlParameters.URLParameters;
}

/** pika's `pika.channel` module. */
export namespace channel {
  export import Channel = select.SelectChannel;
}
