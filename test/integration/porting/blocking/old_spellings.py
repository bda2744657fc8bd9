"""What the port does in the spellings of pika 0.x. This side uses 1.x's, so that it can run."""
import os
import ssl

import pika

folder = os.environ['CERTIFICATES']
context = ssl.create_default_context(cafile=folder + '/ca.pem')
context.load_cert_chain(folder + '/cert.pem', folder + '/key.pem')
url = pika.URLParameters(os.environ['AMQPS_URL'])
parameters = pika.ConnectionParameters(
    url.host, url.port, url.virtual_host, url.credentials,
    heartbeat=60, ssl_options=pika.SSLOptions(context, 'localhost'))

connection = pika.BlockingConnection(parameters)
channel = connection.channel()
queue = channel.queue_declare('', exclusive=True).method.queue
channel.confirm_delivery()
for key in [queue, 'nowhere']:
    try:
        channel.basic_publish('', key, 'first', mandatory=True)
        print('delivered')
    except (pika.exceptions.UnroutableError, pika.exceptions.NackError):
        print('not delivered')
channel.basic_publish('', queue, 'second', None, True)
connection.remove_timeout(connection.call_later(0, lambda: print('cancelled')))
connection.call_later(0, lambda: channel.basic_publish('', queue, 'last'))


def received(ch, method, properties, body):
    print(body.decode())
    if body == b'last':
        ch.stop_consuming()


channel.basic_consume(queue, received, auto_ack=True)
channel.start_consuming()
connection.close()
print('done')
