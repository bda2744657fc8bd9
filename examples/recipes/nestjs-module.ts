import { Inject, Injectable, Module } from '@nestjs/common';
import * as pika from 'pika-ts';

/** Import it wherever a provider injects the connection or the channel. */
@Module({
  providers: [
    {
      provide: pika.AsyncConnection,
      useFactory: () => pika.connect(process.env.AMQP_URL ?? 'amqp://localhost'),
    },
    {
      provide: pika.AsyncChannel,
      inject: [pika.AsyncConnection],
      useFactory: (connection: pika.AsyncConnection) => connection.channel(),
    },
  ],
  exports: [pika.AsyncConnection, pika.AsyncChannel],
})
export class RabbitModule {
  constructor(@Inject(pika.AsyncConnection) private connection: pika.AsyncConnection) {}

  // Nest calls this after its HTTP server has closed, so the last requests can still publish.
  async onApplicationShutdown() {
    await this.connection.drain({ timeout: 20 });
  }
}

@Injectable()
export class BillingService {
  private consumer?: pika.Consumer;

  constructor(
    @Inject(pika.AsyncConnection) private connection: pika.AsyncConnection,
    @Inject(pika.AsyncChannel) private channel: pika.AsyncChannel,
  ) {}

  /** For a readiness probe. */
  get isReady() {
    return this.consumer?.state === 'running';
  }

  async bill(order: unknown) {
    await this.channel.basic_publish('orders', 'order.billed', { json: order });
  }

  async onApplicationBootstrap() {
    const handle = ({ data }: pika.ConsumerMessage) => this.bill(data);
    this.consumer = await pika.Consumer.start(this.connection, 'billing', handle, {
      declare: { arguments: { 'x-queue-type': 'quorum' } },
      bindings: [{ exchange: 'orders', routing_key: 'order.placed' }],
      background: true, // Another service declares the exchange, and may start after this one.
    });
  }

  // The first step of a shutdown: running handlers finish while what they use is still open.
  async onModuleDestroy() {
    await this.consumer?.close();
  }
}

@Module({ imports: [RabbitModule], providers: [BillingService] })
export class BillingModule {}
