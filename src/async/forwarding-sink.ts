import { tracing } from '../client/tracing.js';
import type { Delivery, Holder } from '../session/consumer.js';
import type { QueueKind } from '../session/queue-types.js';
import { Sink, type SinkPlan } from './sink.js';

/** Takes deliveries as they come, and has a runner of its own, which outlasts a subscription. */
export interface Receiver {
  /** Whether a drain has anything to wait for. When that ends, it calls each sink's `finished`. */
  readonly isBusy: boolean;
  readonly holder: Holder;
  readonly sinks: Set<Sink>;
}

/** Takes one delivery, with what is known of its queue by then. */
export type Receive = (delivery: Delivery, kind: QueueKind) => void;

/** One subscription of a `Consumer`. */
export class ForwardingSink extends Sink {
  constructor(
    plan: SinkPlan,
    private readonly receiver: Receiver,
    private readonly receive: Receive,
  ) {
    super(plan, 'forwarding');
    receiver.sinks.add(this);
  }

  get holder(): Holder {
    return this.receiver.holder;
  }

  override get isBusy(): boolean {
    return this.runner.running > 0 || this.receiver.isBusy;
  }

  start(delivery: Delivery): void {
    tracing.tracer?.receive(this.adapter.place, this.consumer.consume.queue, delivery);
    this.receive(delivery, this.consumer.kind);
    this.release(delivery[0].delivery_tag);
  }

  protected finish(error: Error | null): void {
    if (error !== null) this.reportFailure(error);
  }
}
