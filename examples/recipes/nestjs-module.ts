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
export class OrdersService {
  private consumer?: pika.Consumer;

  constructor(
    @Inject(pika.AsyncConnection) private connection: pika.AsyncConnection,
    @Inject(pika.AsyncChannel) private channel: pika.AsyncChannel,
  ) {}

  async place(order: unknown) {
    await this.channel.basic_publish('', 'orders', { json: order });
  }

  async ship(order: unknown) {
    console.log('Shipping', order);
  }

  async onApplicationBootstrap() {
    this.consumer = await pika.Consumer.start(this.connection, 'orders', ({ data }) =>
      this.ship(data),
    );
  }

  // The first step of a shutdown: running handlers finish while what they use is still open.
  async onModuleDestroy() {
    await this.consumer?.close();
  }
}

@Module({ imports: [RabbitModule], providers: [OrdersService] })
export class OrdersModule {}
