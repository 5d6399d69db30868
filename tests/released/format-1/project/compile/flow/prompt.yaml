predictors:
  second:
    instructions: 'Route the message.

      money means refund

      invoice means refund

      voucher means refund

      overcharge means refund

      parcel means delivery

      courier means delivery

      doorstep means delivery'
