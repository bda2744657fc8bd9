"""One run of Python's pika: python-pika.py JOB_JSON. It reports as worker.ts does."""
import itertools
import json
import os
import resource
import sys
import time
import uuid

import pika

job = json.loads(sys.argv[1])
connection = pika.BlockingConnection(pika.URLParameters(job["url"]))
channel = connection.channel()
body = b"x" * job["bodySize"]
if job["kind"] in ("confirm", "forward"):
    channel.confirm_delivery()
if job.get("json"):
    with open(job["ordersFile"], encoding="utf-8") as file:
        orders = itertools.cycle(json.load(file))
    tenants = itertools.cycle(["acme", "globex", "initech", "umbrella", "hooli"])


def send(queue):
    if not job.get("json"):
        channel.basic_publish(exchange="", routing_key=queue, body=body)
        return
    properties = pika.BasicProperties(
        content_type="application/json",
        delivery_mode=2,
        message_id=str(uuid.uuid4()),
        headers={"tenant": next(tenants), "version": 3},
    )
    text = json.dumps(next(orders), ensure_ascii=False, separators=(",", ":"))
    channel.basic_publish(exchange="", routing_key=queue, body=text, properties=properties)


def publish(queue, count, latencies):
    for _ in range(count):
        send(queue)
    channel.queue_declare(queue=queue, passive=True)


def confirm(queue, count, latencies):
    for _ in range(count):
        began = time.perf_counter()
        send(queue)
        latencies.append((time.perf_counter() - began) * 1000)


def consume(queue, count, latencies):
    def on_message(_channel, method, properties, received):
        nonlocal count
        if job.get("json"):
            if not json.loads(received)["items"] or not properties.headers["tenant"]:
                raise ValueError("An order arrived changed")
        elif len(received) != len(body):
            raise ValueError("A body has the wrong size")
        channel.basic_ack(delivery_tag=method.delivery_tag)
        count -= 1
        if count == 0:
            channel.stop_consuming()

    channel.basic_qos(prefetch_count=job["window"])
    channel.basic_consume(queue=queue, on_message_callback=on_message)
    channel.start_consuming()


def forward(queue, count, latencies):
    routing_key = queue + ".out"

    def on_message(_channel, method, _properties, received):
        nonlocal count
        if len(received) != len(body):
            raise ValueError("A body has the wrong size")
        channel.basic_publish(exchange="", routing_key=routing_key, body=received)
        channel.basic_ack(delivery_tag=method.delivery_tag)
        count -= 1
        if count == 0:
            channel.stop_consuming()

    channel.basic_consume(queue=queue, on_message_callback=on_message)
    channel.start_consuming()


work = {"publish": publish, "confirm": confirm, "consume": consume, "forward": forward}[job["kind"]]
for one in job["rounds"]:
    latencies = []
    before, began = resource.getrusage(resource.RUSAGE_SELF), time.perf_counter()
    work(one["queue"], one["count"], latencies)
    after = resource.getrusage(resource.RUSAGE_SELF)
    sample = {
        "seconds": time.perf_counter() - began,
        "userSeconds": after.ru_utime - before.ru_utime,
        "systemSeconds": after.ru_stime - before.ru_stime,
        "peakBytes": after.ru_maxrss * 1024,
    }
connection.close()
if latencies:
    latencies.sort()
    sample["p50"] = latencies[len(latencies) // 2]
    sample["p99"] = latencies[len(latencies) * 99 // 100]
os.write(3, json.dumps(sample).encode())
