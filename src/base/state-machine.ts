/**
 * The connection, a channel and a consumer each have one state, which is a union of `kind`s, and
 * one table of the transitions between them. The diagrams in docs/architecture.md are checked
 * against those tables.
 */

/** For each event, the states in which it can happen and the state that follows. */
export type Transitions<State extends { kind: string }> = Readonly<
  Record<string, { readonly from: readonly State['kind'][]; readonly to: State['kind'] }>
>;

/** The state that the table allows after `Event`. */
export type After<
  State extends { kind: string },
  Table extends Transitions<State>,
  Event extends keyof Table,
> = Extract<State, { kind: Table[Event]['to'] }>;

/** Throws if the table does not allow `event` in `state`, which would be a bug of ours. */
export function checkTransition<State extends { kind: string }>(
  table: Transitions<State>,
  state: State,
  event: string,
): void {
  if (table[event]?.from.includes(state.kind)) return;
  throw new Error(`pika-ts has a bug: '${event}' cannot happen in the state '${state.kind}'`);
}
