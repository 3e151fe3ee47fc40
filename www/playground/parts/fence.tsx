import { Component, type ReactNode } from 'react';
import { messageOf } from '../state/notices';
import { Problem } from './controls';

/** Keeps a part that cannot be drawn, such as JSON of a cycle, from taking the page with it. */
export class Fence extends Component<{ children: ReactNode }, { problem?: string }> {
  override state: { problem?: string } = {};

  static getDerivedStateFromError(error: unknown) {
    return { problem: messageOf(error) };
  }

  override render(): ReactNode {
    return this.state.problem ? <Problem>This cannot be shown: {this.state.problem}</Problem> : this.props.children;
  }
}
