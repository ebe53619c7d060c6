// The attention decoder's time loop. decoder_step.py is the definition.
#pragma once

#include <vector>

#include "attention.h"
#include "recurrence.h"

namespace monkeyrun {

struct AttentionTape {
  Memory memory;
  DenseTape query;
  Matrix weights;  // (tokens, source)
};

// In the backward pass, `state`, `outputs` and `contexts` hold their gradients.
struct DecoderTape {
  Packing packing;
  const Index* order;  // each sequence's example in the memories
  Index context_size, attention_count;
  const AttentionTape* attentions;
  DenseTape feeding;     // the previous contexts' share, added to the embeddings' share
  DenseTape cell_input;  // both are absent without feeding; then the gates hold the input's share
  CellTape cell;
  DenseTape conditional_input;  // absent without a conditional GRU
  CellTape conditional;
  Matrix queries, attended;  // the cell's outputs and the contexts, before dropout
  Matrix fed_mask, context_mask, output_mask, carry_mask;
  State state;
  Matrix outputs, contexts;
};

class Decoder : DecoderTape {
 public:
  Decoder(const DecoderTape& tape, Pass pass, Index threads)
      : DecoderTape(tape),
        h_size_(cell.h_size),
        feeding_(feeding, pass, threads),
        cell_input_(cell_input, pass, threads),
        conditional_input_(conditional_input, pass, threads),
        cell_(cell, packing.batch, pass, threads),
        conditional_(conditional, packing.batch, pass, threads),
        fed_back_(packing.batch, context_size),
        d_attended_(packing.batch, context_size),
        d_output_(packing.batch, h_size_),
        d_query_(packing.batch, h_size_) {
    clear(packing.batch, context_size, fed_back_);
    for (Index i = 0; i < attention_count; ++i) {
      const Memory& memory = attentions[i].memory;
      heads_.push_back({attentions[i], Dense(attentions[i].query, pass, threads),
                        Scratch(packing.batch, memory.source),
                        Scratch(packing.batch, memory.key_size)});
    }
  }

  void forward(Rows rows) const {
    const Matrix h = rows.sequences(state.h), output = rows.tokens(outputs);
    if (cell_input_) feed(rows);
    cell_.forward(rows, state, rows.tokens(queries));
    attend_all(rows);
    if (conditional_input_) {
      conditional_input_.forward(rows);
      conditional_.forward(rows, {state.h, {}}, output);
    }
    copy(rows.count, h_size_, h, output, rows.tokens(output_mask));
    if (carry_mask) copy(rows.count, h_size_, h, h, rows.tokens(carry_mask));
    copy(rows.count, context_size, rows.tokens(attended), rows.tokens(contexts),
         rows.tokens(context_mask));
    copy(rows.count, context_size, rows.tokens(contexts), rows.sequences(fed_back_));
  }

  void backward(Rows rows) const {
    const Matrix d_query = rows.sequences(d_query_), d_output = rows.sequences(d_output_);
    dropout_backward(rows, conditional_input_ ? d_output : d_query);
    if (conditional_input_) {
      clear(rows.count, h_size_, d_query);
      conditional_.backward(rows, {d_query_, {}}, d_output);
      conditional_input_.backward(rows, add_to(rows.sequences(d_attended_)));
    }
    attend_all_backward(rows);
    cell_.backward(rows, state, d_query);
    if (cell_input_) feed_backward(rows);
  }

 private:
  struct Head {
    AttentionTape tape;
    Dense query;
    Scratch d_weights, spare;
  };

  void feed(Rows rows) const {
    copy(rows.count, context_size, rows.sequences(fed_back_), rows.tokens(feeding.x));
    feeding_.forward(rows);
    copy(rows.count, feeding.outputs, rows.tokens(feeding.y), rows.tokens(cell_input.x),
         rows.tokens(fed_mask));
    cell_input_.forward(rows);
  }

  void feed_backward(Rows rows) const {
    const Matrix d_fed = rows.tokens(feeding.y);
    cell_input_.backward(rows, write_to(d_fed));
    copy(rows.count, feeding.outputs, d_fed, d_fed, rows.tokens(fed_mask));
    feeding_.backward(rows, write_to(rows.sequences(fed_back_)));
  }

  // Joins the gradients from this step's results and from the next step, as of before dropout.
  void dropout_backward(Rows rows, Matrix d_undropped) const {
    const Matrix d_h = rows.sequences(state.h), carry = rows.tokens(carry_mask);
    const Matrix d_output = rows.tokens(outputs), mask = rows.tokens(output_mask);
    over(rows.count, h_size_, [=](auto at) {
      at.set(d_undropped, at(d_output) * at(mask, 1) + at(d_h) * at(carry, 1));
      at.set(d_h, Vec{});
    });
    const Matrix d_context = rows.tokens(contexts), d_fed = rows.sequences(fed_back_);
    const Matrix d_attended = rows.sequences(d_attended_), kept = rows.tokens(context_mask);
    over(rows.count, context_size,
         [=](auto at) { at.set(d_attended, (at(d_context) + at(d_fed)) * at(kept, 1)); });
  }

  Query query_at(const Head& head, Rows rows, Index row, Matrix head_contexts) const {
    return {order[rows.sequence(row)], rows.tokens(head.query.y).from(row, 0),
            rows.tokens(head.tape.weights).from(row, 0), head_contexts.from(row, 0)};
  }

  void attend_all(Rows rows) const {
    Index column = 0;
    for (const Head& head : heads_) {
      head.query.forward(rows);
      for (Index row = 0; row < rows.count; ++row) {
        attend(head.tape.memory, query_at(head, rows, row, rows.tokens(attended, column)));
      }
      column += head.tape.memory.value_size;
    }
  }

  void attend_all_backward(Rows rows) const {
    Index column = 0;
    for (const Head& head : heads_) {
      const Matrix d_weights = rows.sequences(head.d_weights), spare = rows.sequences(head.spare);
      clear(rows.count, head.tape.memory.source, d_weights);
      for (Index row = 0; row < rows.count; ++row) {
        const Query query = query_at(head, rows, row, rows.sequences(d_attended_, column));
        attend_backward(head.tape.memory, query, d_weights[row], spare);
      }
      head.query.backward(rows, add_to(rows.sequences(d_query_)));
      column += head.tape.memory.value_size;
    }
  }

  Index h_size_;
  Dense feeding_, cell_input_, conditional_input_;
  Cell cell_, conditional_;
  std::vector<Head> heads_;
  Scratch fed_back_;  // each sequence's latest contexts or, going back, their gradient
  Scratch d_attended_, d_output_, d_query_;
};

inline void run_decoder(const DecoderTape& tape, Pass pass, Index threads) {
  const Decoder decoder(tape, pass, threads);
  const Index steps = tape.packing.steps;
  const Index tasks = tape.packing.tasks(8 * tape.cell.units * tape.cell.units, threads);
  parallel(tasks, threads, [&](Index task) {
    for (Index i = 0; i < steps; ++i) {
      const Rows rows = tape.packing.rows(pass == Pass::kForward ? i : steps - 1 - i, task, tasks);
      if (rows.count == 0) continue;
      pass == Pass::kForward ? decoder.forward(rows) : decoder.backward(rows);
    }
  });
}

}  // namespace monkeyrun
