"""The other end of an RPC with JSON, written by hand on pika: json-peer.py ROLE URL QUEUE."""
import gzip
import json
import sys

import pika

role, url, queue = sys.argv[1:]
connection = pika.BlockingConnection(pika.URLParameters(url))
channel = connection.channel()


def serve():
    """Replies with the sum of a list, in gzipped UTF-16."""
    for _, request, body in channel.consume(queue, auto_ack=True):
        reply = pika.BasicProperties('application/json; charset=utf-16', 'gzip')
        reply.correlation_id = request.correlation_id
        terms = json.loads(body)
        if not terms:
            reply.headers = {'x-rpc-error': 'No terms', 'x-rpc-error-code': 422}
        answer = gzip.compress(json.dumps(sum(terms)).encode('utf-16'))
        channel.basic_publish('', request.reply_to, answer, reply)


def call():
    """Prints the data or the headers of each reply."""
    address = 'amq.rabbitmq.reply-to'
    replies = []
    channel.basic_consume(address, lambda _, __, *reply: replies.append(reply), auto_ack=True)
    for terms in [2**63, 2**53 + 1], [], ['secret']:
        request = pika.BasicProperties(content_encoding='gzip', reply_to=address)
        channel.basic_publish('', queue, gzip.compress(json.dumps(terms).encode()), request)
        while not replies:
            connection.process_data_events(None)
        properties, body = replies.pop()
        print(sorted(properties.headers.items()) if properties.headers else json.loads(body))
    connection.close()


{'serve': serve, 'call': call}[role]()
