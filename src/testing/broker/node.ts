// A broker's process, and how to run Erlang code in it.
import { Buffer } from 'node:buffer';

/** What a command printed, and whether it succeeded. */
export interface CommandResult {
  ok: boolean;
  stdout: string;
  stderr: string;
}

/** One RabbitMQ server, wherever it runs. Its ports and data outlast its process. */
export interface BrokerNode {
  readonly runtime: 'container' | 'local';
  /** The Erlang node name. */
  readonly name: string;
  /** The address at which clients reach it. */
  readonly host: string;
  /** The password of the `guest` user. */
  readonly password: string;
  readonly port: number;
  readonly tlsPort: number | null;
  /** Starts the process, without waiting for it to boot. */
  launch(): Promise<void>;
  isAlive(): Promise<boolean>;
  /** Signals the process and waits for its end. */
  halt(signal: 'SIGTERM' | 'SIGKILL'): Promise<void>;
  /** Runs a RabbitMQ or Erlang tool on the node's machine, with its cookie. */
  run(command: string, args: readonly string[]): Promise<CommandResult>;
  log(): Promise<string>;
  /** Ends the process and removes all that belongs to the node. */
  remove(): Promise<void>;
}

/** Returns text as an Erlang binary. It is written as numbers, so that no text can become code. */
export function erlangBinary(text: string): string {
  return `<<${Buffer.from(text).join(',')}>>`;
}

/** Returns a name as an Erlang atom. */
export function erlangAtom(name: string): string {
  if (!/^[\w@.-]+$/.test(name)) throw new TypeError(`${JSON.stringify(name)} is not a valid name`);
  return `'${name}'`;
}

/**
 * Evaluates Erlang expressions inside the node and returns the result as printed. This reaches the
 * functions that rabbitmqctl calls, without the second that it takes to boot a VM of its own.
 */
export async function evaluate(node: BrokerNode, expressions: string): Promise<string> {
  const { ok, stdout, stderr } = await node.run('sh', [
    '-c',
    'printf "%s.\\n" "$1" | erl_call -sname "$2" -R -e',
    'sh',
    `try ${expressions} catch Class:Reason -> ` +
      '{failed, lists:flatten(io_lib:format("~0p", [{Class, Reason}]))} end',
    node.name,
  ]);
  const result = /^\{ok, (?!\{failed,)(.*)\}$/s.exec(stdout.trim())?.[1];
  if (!ok) throw new Error(`The test broker does not answer: ${stderr}${stdout}`.trim());
  if (result === undefined) throw new Error(`The test broker refused: ${stdout}`.trim());
  return result;
}
