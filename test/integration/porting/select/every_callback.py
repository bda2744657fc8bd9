"""Each request with its reply, and each way in which a channel or a connection ends."""
import os

import pika
from pika.adapters.select_connection import IOLoop

NAME = os.environ['NAME']
parameters = pika.URLParameters(os.environ['AMQP_URL'])
loop = IOLoop()


def show(frame):
    print(frame.channel_number, frame.method.NAME)


def attempt(what, call):
    try:
        call()
    except Exception as error:
        print(what, 'raises', type(error).__name__)


def ended(source, reason):
    print('ended:', type(reason).__name__, getattr(reason, 'reply_code', 'with no code'))


def stop(connection, reason):
    ended(connection, reason)
    loop.stop()


def play(title, scene):
    print('--', title)

    def connected(connection):
        channel = connection.channel(on_open_callback=scene)
        channel.add_on_close_callback(ended)
        attempt('an opening channel', lambda: channel.queue_declare(''))

    pika.SelectConnection(parameters, connected, stop, stop, custom_ioloop=loop)
    loop.start()


def requests(channel):
    channel.exchange_declare(NAME, 'fanout', callback=show)
    channel.exchange_bind(NAME, 'amq.topic', NAME, None, show)
    channel.queue_declare(NAME, exclusive=True, callback=show)
    channel.queue_bind(NAME, NAME, callback=show)
    channel.basic_recover(True, show)
    channel.tx_select(show)
    channel.tx_rollback(show)
    channel.tx_commit(callback=show)
    channel.queue_purge(NAME, show)
    channel.queue_unbind(NAME, NAME, callback=show)
    channel.exchange_unbind(NAME, 'amq.topic', NAME, callback=show)
    channel.exchange_delete(NAME, False, show)
    channel.queue_delete(NAME, callback=lambda frame: channel.connection.close(200, 'Bye'))
    attempt('a number for a name', lambda: channel.queue_declare(7))


def getting(channel):
    def got(channel, method, properties, body):
        print('got', body.decode(), 'again' if method.redelivered else 'first')
        if method.redelivered:
            channel.basic_ack(method.delivery_tag)
        else:
            channel.basic_nack(method.delivery_tag)
        channel.queue_declare(NAME, passive=True, callback=lambda _: channel.basic_get(NAME, got))

    def empty(frame):
        show(frame)
        channel.connection.close()
        attempt('a second close', channel.connection.close)
        attempt('a closing channel', lambda: channel.basic_publish('', NAME, ''))

    def fetch(frame):
        channel.basic_get(NAME, got)
        attempt('a second get', lambda: channel.basic_get(NAME, got))

    channel.add_callback(empty, [pika.spec.Basic.GetEmpty])
    channel.confirm_delivery(fetch, show)
    channel.queue_declare(NAME, exclusive=True, callback=lambda _: channel.basic_publish('', NAME, 'x'))


def unlimited(channel):
    def received(channel, method, properties, body):
        if method.delivery_tag == 300:
            print('holding 300 messages')
            channel.basic_ack(300, multiple=True)
            channel.queue_delete(NAME)

    def cancelled(frame):
        print(frame.method.NAME, frame.method.consumer_tag, len(channel.consumer_tags))
        channel.connection.close()

    def fill(frame):
        show(frame)
        for _ in range(300):
            channel.basic_publish('', NAME, 'x')

    channel.add_on_cancel_callback(cancelled)
    channel.queue_declare(NAME, exclusive=True)
    print(channel.basic_consume(NAME, received, consumer_tag='mine', callback=fill))
    attempt('a tag in use', lambda: channel.basic_consume(NAME, received, consumer_tag='mine'))


def refused(channel):
    def reopen(channel, reason):
        again = channel.connection.channel(7, lambda again: again.basic_publish('missing', '', ''))
        print('opening', again.channel_number)
        again.add_on_close_callback(ended)
        again.add_on_close_callback(lambda *_: channel.connection.close())

    channel.add_on_close_callback(reopen)
    channel.queue_declare(NAME, exclusive=True)
    channel.basic_consume(NAME, print)
    channel.queue_declare('missing', passive=True, callback=show)


def throwing(channel):
    def received(channel, method, properties, body):
        print('received', body.decode())
        raise ValueError('on purpose')

    def fill(frame):
        channel.basic_publish('', NAME + '.throwing', 'first')
        channel.basic_publish('', NAME + '.throwing', 'second')

    channel.queue_declare(NAME + '.throwing', exclusive=True)
    channel.basic_consume(NAME + '.throwing', received, callback=fill)


play('requests', requests)
play('basic_get', getting)
play('no prefetch, and a cancel by the broker', unlimited)
play('the broker closes a channel', refused)
play('the broker closes the connection', lambda channel: channel.flow(False))
play('a callback throws', throwing)

print('-- close while opening')
pika.SelectConnection(parameters, print, stop, print, loop).close()
loop.start()


def timer_fails():
    loop.remove_timeout(withdrawn)
    raise TypeError('on purpose')


print('-- timers')
loop.call_later(0, timer_fails)
withdrawn = loop.call_later(0, lambda: print('withdrawn'))
attempt('start', loop.start)
loop.add_callback_threadsafe(loop.stop)
loop.start()
loop.stop()
loop.call_later(3600, print)
loop.start()
print('done')
