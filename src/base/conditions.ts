/** Actions that each wait for a condition. The owner says when one may have come true. */
export class Conditions {
  private readonly watches = new Set<{ isMet(): boolean; action(): void }>();

  /** Runs `action` once, at the first {@link check} that finds `isMet` true. Returns a way to cancel. */
  watch(isMet: () => boolean, action: () => void): () => void {
    const watch = { isMet, action };
    this.watches.add(watch);
    return () => void this.watches.delete(watch);
  }

  until(isMet: () => boolean): Promise<void> {
    return new Promise((resolve) => (isMet() ? resolve() : this.watch(isMet, resolve)));
  }

  check(): void {
    if (this.watches.size === 0) return;
    for (const watch of this.watches) {
      if (watch.isMet() && this.watches.delete(watch)) watch.action();
    }
  }
}
