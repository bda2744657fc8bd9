"""Mutual TLS, confirms, returned messages and a transaction."""
import os
import ssl

import pika

folder = os.environ['CERTIFICATES']
context = ssl.create_default_context(cafile=folder + '/ca.pem')
context.load_cert_chain(folder + '/cert.pem', folder + '/key.pem')
parameters = pika.URLParameters(os.environ['AMQPS_URL'])
parameters.ssl_options = pika.SSLOptions(context, server_hostname='localhost')

with pika.BlockingConnection(parameters) as connection:
    confirmed = connection.channel()
    limit = {'x-max-length': 1, 'x-overflow': 'reject-publish'}
    queue = confirmed.queue_declare('', exclusive=True, arguments=limit).method.queue
    confirmed.confirm_delivery()
    for key in [queue, 'nowhere', queue]:
        try:
            confirmed.basic_publish('', key, 'hello', mandatory=True)
            print('confirmed')
        except pika.exceptions.UnroutableError as error:
            print('unroutable:', error.messages[0].method.reply_text)
        except pika.exceptions.NackError:
            print('refused')

    plain = connection.channel()
    plain.add_on_return_callback(lambda ch, method, properties, body: print('returned', body.decode()))
    plain.basic_publish('', 'nowhere', 'lost', mandatory=True)
    connection.process_data_events(time_limit=None)

    plain.queue_purge(queue)
    plain.tx_select()
    plain.basic_publish('', queue, 'dropped')
    plain.tx_rollback()
    plain.basic_publish('', queue, 'kept')
    plain.tx_commit()
    print(confirmed.basic_get(queue, auto_ack=True)[2].decode())
print('done')
