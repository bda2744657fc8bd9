"""Prints pika's public names, its exceptions' parents and its blocking methods' parameters."""
import inspect
import json
import types

import pika
import pika.exchange_type
from pika.adapters import blocking_connection, select_connection


def is_pikas(value):
    """False for what a module has only because it imported it from elsewhere."""
    if isinstance(value, types.ModuleType):
        return value.__name__.startswith('pika.')
    if isinstance(value, type) or inspect.isroutine(value):
        return (getattr(value, '__module__', None) or '').startswith('pika')
    return type(value).__module__ not in ('logging', 'typing', '__future__')


def public(owner):
    return [
        name for name in dir(owner)
        if not name.startswith('_')
        and (not isinstance(owner, types.ModuleType) or is_pikas(getattr(owner, name)))
    ]


def parameters(function):
    return [name for name in inspect.signature(function).parameters if name != 'self']


owners = {
    'pika': pika,
    'adapters': pika.adapters,
    'blocking_connection': blocking_connection,
    'credentials': pika.credentials,
    'exceptions': pika.exceptions,
    'frame': pika.frame,
    'spec': pika.spec,
    'ExchangeType': pika.exchange_type.ExchangeType,
    'BlockingConnection': pika.BlockingConnection,
    'BlockingChannel': blocking_connection.BlockingChannel,
    'SelectConnection': pika.SelectConnection,
    'SelectChannel': pika.channel.Channel,
    'IOLoop': select_connection.IOLoop,
    'ReturnedMessage': blocking_connection.ReturnedMessage,
    'ConnectionParameters': pika.ConnectionParameters,
    'URLParameters': pika.URLParameters,
    'SSLOptions': pika.SSLOptions,
    'PlainCredentials': pika.PlainCredentials('', ''),
    'ExternalCredentials': pika.credentials.ExternalCredentials(),
    'BasicProperties': pika.BasicProperties(),
    'Method': pika.frame.Method(1, pika.spec.Basic.Ack()),
    'Deliver': pika.spec.Basic.Deliver(),
}
for group in 'Basic Channel Confirm Connection Exchange Queue Tx'.split():
    owners[group] = getattr(pika.spec, group)

print(json.dumps({
    'names': {name: public(owner) for name, owner in owners.items()},
    'parents': {
        name: getattr(pika.exceptions, name).__base__.__name__ for name in public(pika.exceptions)
    },
    'parameters': {
        name: parameters(method)
        for name, method in inspect.getmembers(blocking_connection.BlockingChannel, inspect.isfunction)
        if not name.startswith('_')
    },
}))
