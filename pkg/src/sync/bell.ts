/** Wakes those who wait. A ring between `mark` and `wait` is not missed. */
export class Bell {
  private rings = 0;
  private readonly waiting = new Set<() => void>();

  mark(): number {
    return this.rings;
  }

  ring(): void {
    this.rings++;
    for (const wake of this.waiting) wake();
  }

  /** Resolves once it has rung since `mark`, when `signal` aborts, or after `timeoutMS`. */
  async wait(mark: number, signal: AbortSignal, timeoutMS?: number): Promise<void> {
    if (this.rings !== mark || signal.aborted) return;
    await new Promise<void>((resolve) => {
      const wake = () => {
        this.waiting.delete(wake);
        signal.removeEventListener('abort', wake);
        clearTimeout(timer);
        resolve();
      };
      const timer = timeoutMS === undefined ? undefined : setTimeout(wake, timeoutMS);
      this.waiting.add(wake);
      signal.addEventListener('abort', wake);
    });
  }
}
