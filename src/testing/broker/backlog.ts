// Counts a queue's messages inside the node. AMQP does not tell of unacked messages, and what a
// quorum queue reports to rabbitmqctl is seconds old, so this asks each queue's own process.
import { erlangBinary, evaluate, type BrokerNode } from './node.js';

/** The queues of one `Consumer`. */
export interface QueueFamily {
  queue: string;
  /** A holding queue's name is this, and then a number of milliseconds, as in `500ms`. */
  holdingPrefix: string;
  deadQueue: string;
}

/** How many messages they have, ready or unacked. */
export type Backlog =
  | { kind: 'counted'; queued: number; held: number; parked: number }
  | { kind: 'missing' | 'stream' | 'changing' };

/**
 * A message on its way is in both queues for a moment, and never in neither. But it could move
 * between two readings. So the holding queues are read before and after the main one, with the
 * index of their logs: if no index has grown, all the counts were true at one moment.
 */
export async function readBacklog(
  node: BrokerNode,
  vhost: string,
  { queue, holdingPrefix, deadQueue }: QueueFamily,
): Promise<Backlog> {
  const printed = await evaluate(
    node,
    `Vhost = ${erlangBinary(vhost)},
    Read = fun(Name) ->
      case rabbit_amqqueue:lookup(rabbit_misc:r(Vhost, queue, Name)) of
        {error, not_found} -> {missing, 0};
        {ok, Q} -> case amqqueue:get_type(Q) of
          rabbit_stream_queue -> {stream, 0};
          rabbit_classic_queue -> case catch rabbit_amqqueue:info(Q, [messages]) of
            [{messages, Count}] when is_integer(Count) -> {classic, Count};
            _ -> throw(changing)
          end;
          rabbit_quorum_queue ->
            case catch ra:local_query(amqqueue:get_pid(Q), fun rabbit_fifo:query_messages_total/1) of
              {ok, {Index, Count}, _} -> {Index, Count};
              _ -> throw(changing)
            end
        end
      end
    end,
    Prefix = ${erlangBinary(holdingPrefix)},
    ReadHolding = fun() ->
      [{Name, Read(Name)} || {resource, _, _, Name} <- lists:sort(rabbit_amqqueue:list_names(Vhost)),
        binary:longest_common_prefix([Name, Prefix]) =:= size(Prefix),
        re:run(binary:part(Name, size(Prefix), size(Name) - size(Prefix)), "^[0-9]+ms$") =/= nomatch]
    end,
    catch begin
      Before = ReadHolding(),
      {Kind, Queued} = Read(${erlangBinary(queue)}),
      lists:member(Kind, [missing, stream]) andalso throw(Kind),
      ReadHolding() =:= Before orelse throw(changing),
      {_, Parked} = Read(${erlangBinary(deadQueue)}),
      {Queued, lists:sum([Held || {_, {_, Held}} <- Before]), Parked}
    end`,
  );
  if (printed === 'missing' || printed === 'stream' || printed === 'changing') {
    return { kind: printed };
  }
  const counts = /^\{(\d+), ?(\d+), ?(\d+)\}$/.exec(printed);
  if (counts === null) throw new Error(`The test broker refused: ${printed}`);
  const [queued, held, parked] = counts.slice(1).map(Number) as [number, number, number];
  return { kind: 'counted', queued, held, parked };
}
