"""basic_get, the consume() generator, and acks that are held back."""
import os

import pika

connection = pika.BlockingConnection(pika.URLParameters(os.environ['AMQP_URL']))
channel = connection.channel()
queue = channel.queue_declare('', exclusive=True).method.queue
method, properties, body = channel.basic_get(queue)
print('empty' if method is None else body)

channel.confirm_delivery()
for n in range(10):
    channel.basic_publish('', queue, 'job %d' % n, pika.BasicProperties(headers={'n': n}))
method, properties, body = channel.basic_get(queue)
print(method.NAME, method.message_count, properties.headers['n'], body.decode())
channel.basic_ack(method.delivery_tag)

batch = []
for method, properties, body in channel.consume(queue):
    batch.append(body.decode())
    if len(batch) == 4:
        channel.basic_ack(method.delivery_tag, multiple=True)
        break
print(*batch, sep=', ')

# A second loop goes on where the first was left.
for method, properties, body in channel.consume(queue, inactivity_timeout=0.05):
    if method is None and len(batch) == 9:
        break
    if method is not None:
        batch.append(body.decode())
        channel.basic_ack(method.delivery_tag)
print(*batch, sep=', ')
print('requeued', channel.cancel())
print('left', channel.queue_declare(queue, passive=True).method.message_count)

try:
    channel.queue_declare('missing', passive=True)
except pika.exceptions.ChannelClosedByBroker as error:
    print(error.reply_code, 'closed' if channel.is_closed else 'open')
connection.close()
print('done')
