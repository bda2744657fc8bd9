"""Real pika, as the other end: peer.py ROLE. Its messages mirror those in messages.ts."""
import datetime
import decimal
import os
import sys
import uuid

import pika

BODIES = [b'', bytes(range(256)), 'żółć 🐇'.encode(), bytes(range(251)) * 12_000]

PROPERTIES = dict(
    content_type='application/json',
    content_encoding='utf-8',
    headers={'origin': 'interop'},
    delivery_mode=2,
    priority=7,
    correlation_id='größe-1',
    reply_to='replies',
    expiration='600000',
    message_id='message-1',
    timestamp=1_700_000_000,
    type='order.created',
    user_id='guest',
    app_id='shop',
    cluster_id='east',
)

HEADERS = {
    'text': 'żółć 🐇',
    'empty': '',
    'yes': True,
    'no': False,
    'nothing': None,
    'int': 2**31 - 1,
    'negative': -2**31,
    'wide': 2**40,
    'widest': 2**63 - 1,
    'bytes': b'\x00\xff\xfe',
    'decimal': decimal.Decimal('-3.14'),
    'time': datetime.datetime(2024, 2, 29, 12, 30, 15),
    'array': [1, 'two', [True, None], {'three': 3}],
    'table': {'inner': {'ключ': 'value'}, 'bare': {}},
}

MESSAGES = [(body, {}) for body in BODIES] + [
    (b'properties', PROPERTIES),
    (b'headers', {'headers': HEADERS}),
]

TASKS = [f'task {n}' for n in range(20)]


def typed(value):
    """Makes True differ from 1, and drops the time zone that only newer pikas give."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if isinstance(value, datetime.datetime):
        return value.replace(tzinfo=None)
    return type(value) is bool, value


def send_messages(channel):
    channel.queue_declare('messages', durable=True)
    for body, properties in MESSAGES:
        channel.basic_publish('', 'messages', body, pika.BasicProperties(**properties))


def check_messages(channel, **defaults):
    deliveries = channel.consume('messages', auto_ack=True)
    for index, (body, properties) in enumerate(MESSAGES):
        _, got, got_body = next(deliveries)
        assert got_body == body, f'the body of message {index} differs'
        for name in PROPERTIES:
            value = getattr(got, name)
            assert typed(value) == typed(properties.get(name, defaults.get(name))), f'{name} is {value!r}'
    print(f'{len(MESSAGES)} messages match')


def check_persistent_messages(channel):
    check_messages(channel, delivery_mode=2)


def send_tasks(channel):
    channel.queue_declare('tasks', durable=True)
    for task in TASKS:
        channel.basic_publish('', 'tasks', task, pika.BasicProperties(delivery_mode=2))


def work(channel):
    """Does the first half of the tasks, and leaves the next one unacked."""
    channel.queue_declare('tasks', durable=True)
    channel.basic_qos(prefetch_count=1)
    for index, (method, properties, body) in enumerate(channel.consume('tasks')):
        if index == len(TASKS) // 2:
            break
        print(body.decode(), properties.delivery_mode)
        channel.basic_ack(method.delivery_tag)


def serve(channel):
    def on_request(ch, method, properties, body):
        reply = pika.BasicProperties(correlation_id=properties.correlation_id)
        ch.basic_publish('', properties.reply_to, body.upper(), reply)
        ch.basic_ack(method.delivery_tag)

    channel.queue_declare('requests', durable=True)
    channel.basic_consume('requests', on_request)
    print('serving')
    channel.start_consuming()


def call(channel):
    queue = channel.queue_declare('', exclusive=True).method.queue
    replies = channel.consume(queue, auto_ack=True)
    for word in ['one', 'two', 'three']:
        request = pika.BasicProperties(reply_to=queue, correlation_id=str(uuid.uuid4()))
        channel.basic_publish('', 'requests', word, request)
        _, properties, body = next(replies)
        assert properties.correlation_id == request.correlation_id
        print(body.decode())


with pika.BlockingConnection(pika.URLParameters(os.environ['AMQP_URL'])) as connection:
    confirming = connection.channel()
    confirming.confirm_delivery()
    globals()[sys.argv[1]](confirming)
