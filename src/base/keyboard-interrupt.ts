/** Ctrl+C, or SIGINT, arrived. A blocking call throws it, as Python does. */
export class KeyboardInterrupt extends Error {
  override name = 'KeyboardInterrupt';

  constructor() {
    super('Interrupted by Ctrl+C');
  }
}
