"""A callback that makes an HTTP request for each message, and acks or rejects by its status."""
import http.client
import http.server
import os
import threading

import pika


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers['Content-Length']))
        self.send_response_only(400 if body == b'bad' else 201)
        self.end_headers()


server = http.server.HTTPServer(('127.0.0.1', 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()


def received(ch, method, properties, body):
    print('posting', body.decode())
    client = http.client.HTTPConnection(*server.server_address)
    client.request('POST', '/', body)
    status = client.getresponse().status
    if status == 201:
        ch.basic_ack(method.delivery_tag)
    else:
        ch.basic_reject(method.delivery_tag, requeue=False)
    if body == b'last':
        ch.stop_consuming()
    print('status', status)


connection = pika.BlockingConnection(pika.URLParameters(os.environ['AMQP_URL']))
channel = connection.channel()
queue = channel.queue_declare('', exclusive=True).method.queue
for order in ['first', 'bad', 'last']:
    channel.basic_publish('', queue, order)
channel.basic_consume(queue, received)
channel.start_consuming()
print('left', channel.queue_declare(queue, passive=True).method.message_count)
connection.close()
print('done')
