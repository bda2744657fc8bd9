// Administration of a node, mostly through the Erlang functions behind rabbitmqctl's commands.
import { now, setTimer } from '../../base/timers.js';
import { readBacklog, type Backlog, type QueueFamily } from './backlog.js';
import { erlangBinary, evaluate, type BrokerNode } from './node.js';

/** RabbitMQ's default user. */
export const DEFAULT_USER = 'guest';

const ACTOR = erlangBinary('pika-ts');
const BOOT_SECONDS = 300;

/** What a user may do, as patterns over queue and exchange names. Each defaults to `'.*'`. */
export interface Permissions {
  /** What the user may declare and delete. */
  configure?: string;
  /** What the user may publish to. */
  write?: string;
  /** What the user may consume from. */
  read?: string;
}

/** What can be done to a broker. Arguments and results are JSON, so other processes can ask too. */
export type Admin = ReturnType<typeof adminOf>;

/** Returns the operations on a node that this process owns. */
// eslint-disable-next-line @typescript-eslint/explicit-function-return-type
export function adminOf(node: BrokerNode) {
  let isRemoved = false;
  return {
    /** Resolves when the node serves clients. Rejects with its log if it ends or takes too long. */
    async start(): Promise<void> {
      if (isRemoved) {
        throw new Error('stop() has removed this broker. Use kill() if it is to start again.');
      }
      await node.launch();
      const deadline = now() + BOOT_SECONDS * 1000;
      const booted = 'rabbit:is_running() orelse begin timer:sleep(200), rabbit:is_running() end';
      while ((await evaluate(node, booted).catch(() => 'false')) !== 'true') {
        const alive = await node.isAlive();
        if (!alive || now() > deadline) {
          const what = alive ? `did not start in ${BOOT_SECONDS} s` : 'ended while starting';
          const log = (await node.log()).trim().slice(-6000);
          throw new Error(`RabbitMQ ${what}. Its log ends:\n${log}`);
        }
        await new Promise<void>((resolve) => setTimer(resolve, 100));
      }
    },

    halt: (signal: 'SIGTERM' | 'SIGKILL'): Promise<void> => node.halt(signal),

    remove(): Promise<void> {
      isRemoved = true;
      return node.remove();
    },

    async ctl(args: string[]): Promise<string> {
      const { ok, stdout, stderr } = await node.run('rabbitmqctl', args);
      if (!ok) throw new Error(`rabbitmqctl ${args[0]} failed: ${stderr}${stdout}`.trim());
      return stdout;
    },

    async addVirtualHost(name: string): Promise<void> {
      const add = `ok = rabbit_vhost:add(${erlangBinary(name)}, ${ACTOR})`;
      await evaluate(node, `${add}, ${grant(DEFAULT_USER, name, {})}`);
    },

    async deleteVirtualHost(name: string): Promise<void> {
      if (!(await node.isAlive())) return;
      await evaluate(
        node,
        `Name = ${erlangBinary(name)},
        case rabbit_vhost:exists(Name) of
          true -> ok = rabbit_vhost:delete(Name, ${ACTOR});
          false -> ok
        end`,
      );
    },

    async addUser(name: string, password: string, vhost: string, may: Permissions): Promise<void> {
      const login = `${erlangBinary(name)}, ${erlangBinary(password)}, ${ACTOR}`;
      await evaluate(
        node,
        `ok = case rabbit_auth_backend_internal:lookup_user(${erlangBinary(name)}) of
          {ok, _} -> rabbit_auth_backend_internal:change_password(${login});
          _ -> rabbit_auth_backend_internal:add_user(${login})
        end,
        ${grant(name, vhost, may)}`,
      );
    },

    /** Closes the connections of one virtual host, or all for `null`. */
    async closeConnections(vhost: string | null): Promise<void> {
      const chosen =
        vhost === null
          ? 'true'
          : `(catch rabbit_reader:info(Pid, [vhost])) =:= [{vhost, ${erlangBinary(vhost)}}]`;
      // The catches are for a connection that ends by itself meanwhile.
      await evaluate(
        node,
        `[catch rabbit_networking:close_connection(Pid, "closed by the test")
          || Pid <- rabbit_networking:local_connections(), ${chosen}],
        ok`,
      );
    },

    readBacklog: (vhost: string, queues: QueueFamily): Promise<Backlog> =>
      readBacklog(node, vhost, queues),

    async setMemoryAlarm(on: boolean): Promise<void> {
      await evaluate(
        node,
        `Usual = persistent_term:get(pika_ts_watermark, vm_memory_monitor:get_vm_memory_high_watermark()),
        persistent_term:put(pika_ts_watermark, Usual),
        ok = vm_memory_monitor:set_vm_memory_high_watermark(${on ? '{absolute, 1}' : 'Usual'}),
        Await = fun Again(Tries) ->
          case lists:keymember({resource_limit, memory, node()}, 1, rabbit_alarm:get_alarms()) of
            ${Boolean(on)} -> ok;
            _ when Tries =:= 0 -> error(memory_alarm_unchanged);
            _ -> timer:sleep(20), Again(Tries - 1)
          end
        end,
        Await(1500)`,
      );
    },
  };
}

/** Returns RabbitMQ's version. */
export async function readVersion(node: BrokerNode): Promise<string> {
  return JSON.parse(await evaluate(node, 'rabbit_misc:version()')) as string;
}

function grant(user: string, vhost: string, permissions: Permissions): string {
  const { configure = '.*', write = '.*', read = '.*' } = permissions;
  const args = [user, vhost, configure, write, read].map(erlangBinary).join(', ');
  return `ok = rabbit_auth_backend_internal:set_permissions(${args}, ${ACTOR})`;
}
