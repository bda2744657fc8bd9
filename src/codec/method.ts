/** What all methods have in common. */
import { describe } from './python-repr.js';

/** The base of every class in `pika.spec` that stands for an AMQP method. */
export abstract class AMQPMethod {
  /** The method's name, such as `'Basic.Ack'`. */
  abstract get NAME(): string;
  /** The class number in the high 16 bits, the method number in the low. */
  abstract get INDEX(): number;
  /** Whether the method is a request that has a reply. */
  abstract get synchronous(): boolean;

  /** Returns the method as pika prints it: `<Basic.Ack(['delivery_tag=1', 'multiple=False'])>`. */
  toString(): string {
    return describe(this.NAME, this);
  }
}

export type MethodFieldType =
  'bit' | 'octet' | 'short' | 'long' | 'longlong' | 'shortstr' | 'longstr' | 'table';

/** The wire format of one method. */
export interface MethodLayout {
  readonly type: {
    new (...fields: never[]): AMQPMethod;
    readonly NAME: string;
    readonly INDEX: number;
  };
  readonly hasContent: boolean;
  readonly fields: readonly (readonly [name: string, type: MethodFieldType])[];
}

/** Returns a copy of a method with some fields changed. */
export function amend<M extends AMQPMethod>(method: M, changes: object): M {
  return Object.assign(
    Object.create(Object.getPrototypeOf(method) as object) as M,
    method,
    changes,
  );
}
