#!/usr/bin/env bash
# The baselines of docs/results.md. They are far shorter than the paper's 600,000 episodes, so a
# higher rate with cosine decay stands in for its schedule, and a longer run may still gain.
set -e

table="ulda ablate --study=baselines --flagfile=omniglot.flags --eval_split=test --eval_ways=5"
$table --only=scratch,maml --epochs=1 --episodes_per_epoch=2000 --val_episodes=0 --eval_episodes=200
$table --only=knn,linear,mlp,cluster_matching --epochs=7 --eval_episodes=600

train="ulda train --flagfile=omniglot.flags --eval_ways=5"
$train --flagfile=baseline_acai.flags --epochs=5 --episodes_per_epoch=2400 --eval_episodes=1000

row() { $train --flagfile=baseline_$1.flags --schedule=cosine --learning_rate=0.003 --epochs=5 "${@:2}"; }
row cactus_protonets --episodes_per_epoch=4000 --cluster_model=runs/baseline_acai
row cactus_maml --episodes_per_epoch=1600 --cluster_model=runs/baseline_acai --eval_episodes=300
row aal --episodes_per_epoch=4000
row aal_maml --episodes_per_epoch=2000 --eval_episodes=300
row umtra --episodes_per_epoch=1600 --eval_episodes=300
row protonets --episodes_per_epoch=5000

# DeepCluster on miniImageNet. At five shots much is lost in the vote of knn, whose k is the number
# of shots: evaluate --head=linear does better on the same features.
ulda train --flagfile=mini.flags --flagfile=baseline_deepcluster.flags --view_size=42 \
    --support_augment=resized_crop,flip --query_augment=resized_crop,flip \
    --epochs=6 --episodes_per_epoch=2400 --eval_shots=1,5 --eval_episodes=1000
