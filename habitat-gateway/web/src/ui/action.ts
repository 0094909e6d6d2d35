import { useRef, useState } from "preact/hooks";
import { messageOf } from "../api/client";

export interface Action {
  isBusy: boolean;
  problem: string | undefined;
  /** Does nothing while the previous run is still going. */
  run(work: () => unknown): Promise<void>;
}

/** Tracks the busy and error state of an asynchronous action that the user starts. */
export function useAction(): Action {
  const [state, setState] = useState<{ isBusy: boolean; problem?: string }>({ isBusy: false });
  const isRunning = useRef(false);
  const run = async (work: () => unknown) => {
    if (isRunning.current) return;
    isRunning.current = true;
    setState({ isBusy: true });
    try {
      await work();
      setState({ isBusy: false });
    } catch (error) {
      setState({ isBusy: false, problem: messageOf(error) });
    } finally {
      isRunning.current = false;
    }
  };
  return { isBusy: state.isBusy, problem: state.problem, run };
}
