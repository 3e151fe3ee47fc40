// Each library's way to make a value reactive. Svelte's compiler turns `$state` into its proxy.
import { observable } from 'mobx';
import { reactive } from 'vue';

export const makers = {
  Vue: reactive,
  MobX: observable,
  Svelte(value) {
    const state = $state(value);
    return state;
  },
};
